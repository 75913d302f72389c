package dflow.internal.dnnl;

import dflow.dnnl.Argument;
import dflow.dnnl.Memory;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/**
 * The backward pass of an AUGRU. oneDNN's own is not the gradient of its forward pass: it leaves
 * the attention out of the update gate. This one works each step's gates out again from the states.
 * With no attention, it serves a plain GRU too.
 */
final class AugruBackward {
  /** What a primitive descriptor calls this implementation. */
  static final String NAME = "dflow:augru";

  private final Map<Argument, ? extends Memory> memories;
  private final int steps;
  private final int rows;
  private final int inputs;
  private final int width;
  private final boolean linearBeforeReset;
  private final Matrix inputWeights;
  private final Matrix hiddenWeights;
  private final float[] bias;
  private final float[] biasGradient;

  /** Weights {@code [inputs, 3 * width]}, with their gradient so far. */
  private record Matrix(float[] values, float[] gradient, int columns) {
    /** Adds {@code x} times some columns to the same places of {@code y}. */
    void apply(float[] x, int start, int end, float[] y) {
      for (int row = 0; row < x.length; row++) {
        for (int column = start; column < end; column++) {
          y[column] += x[row] * values[row * columns + column];
        }
      }
    }

    /** The backward pass of {@link #apply}, which adds to {@code dX}. */
    void pull(float[] x, int start, int end, float[] dY, float[] dX) {
      for (int row = 0; row < x.length; row++) {
        float sum = 0;
        for (int column = start; column < end; column++) {
          sum += dY[column] * values[row * columns + column];
          gradient[row * columns + column] += x[row] * dY[column];
        }
        dX[row] += sum;
      }
    }
  }

  AugruBackward(Map<Argument, ? extends Memory> memories, boolean linearBeforeReset) {
    this.memories = memories;
    this.linearBeforeReset = linearBeforeReset;
    List<Long> dims = memories.get(Argument.SRC_LAYER).descriptor().dims();
    steps = dims.get(0).intValue();
    rows = dims.get(1).intValue();
    inputs = dims.get(2).intValue();
    width = memories.get(Argument.DST_LAYER).descriptor().dims().get(2).intValue();
    inputWeights =
        new Matrix(read(Argument.WEIGHTS_LAYER), read(Argument.DIFF_WEIGHTS_LAYER), 3 * width);
    hiddenWeights =
        new Matrix(read(Argument.WEIGHTS_ITER), read(Argument.DIFF_WEIGHTS_ITER), 3 * width);
    bias = read(Argument.BIAS);
    biasGradient = read(Argument.DIFF_BIAS);
  }

  void run() {
    float[] x = read(Argument.SRC_LAYER);
    boolean attends = memories.containsKey(Argument.ATTENTION);
    float[] attention = attends ? read(Argument.ATTENTION) : new float[steps * rows];
    float[] first = read(Argument.SRC_ITER);
    float[] y = read(Argument.DST_LAYER);
    float[] dY = read(Argument.DIFF_DST_LAYER);
    float[] dState = read(Argument.DIFF_DST_ITER);
    float[] dX = new float[x.length];
    float[] dAttention = new float[attention.length];
    for (int token = steps * rows - 1; token >= 0; token--) {
      int row = token % rows;
      float[] before = token < rows ? slice(first, row, width) : slice(y, token - rows, width);
      float[] dHidden = slice(dState, row, width);
      for (int unit = 0; unit < width; unit++) {
        dHidden[unit] += dY[token * width + unit];
      }
      float[] dInput = new float[inputs];
      dAttention[token] = step(slice(x, token, inputs), before, attention[token], dInput, dHidden);
      System.arraycopy(dInput, 0, dX, token * inputs, inputs);
      System.arraycopy(dHidden, 0, dState, row * width, width);
    }
    memories.get(Argument.DIFF_SRC_LAYER).write(dX);
    if (attends) {
      memories.get(Argument.DIFF_ATTENTION).write(dAttention);
    }
    memories.get(Argument.DIFF_WEIGHTS_LAYER).write(inputWeights.gradient);
    memories.get(Argument.DIFF_WEIGHTS_ITER).write(hiddenWeights.gradient);
    memories.get(Argument.DIFF_BIAS).write(biasGradient);
    if (memories.containsKey(Argument.DIFF_SRC_ITER)) {
      memories.get(Argument.DIFF_SRC_ITER).write(dState);
    }
  }

  /** Takes {@code dH} from after one row's step to before it. Returns the attention's gradient. */
  private float step(float[] x, float[] h, float attention, float[] dX, float[] dH) {
    int candidate = 2 * width;
    int end = 3 * width;
    float[] gates = Arrays.copyOf(bias, end);
    inputWeights.apply(x, 0, end, gates);
    hiddenWeights.apply(h, 0, candidate, gates);
    for (int gate = 0; gate < candidate; gate++) {
      gates[gate] = (float) (1 / (1 + Math.exp(-gates[gate])));
    }
    // The reset gate scales either the candidate's recurrent product or that product's operand.
    float[] operand = h.clone();
    float[] product = new float[end];
    for (int unit = 0; unit < width; unit++) {
      if (linearBeforeReset) {
        product[candidate + unit] = bias[end + unit];
      } else {
        operand[unit] *= gates[width + unit];
      }
    }
    hiddenWeights.apply(operand, candidate, end, product);

    float dAttention = 0;
    float[] dGates = new float[end];
    float[] dProduct = new float[end];
    for (int unit = 0; unit < width; unit++) {
      float update = gates[unit];
      float kept = (1 - attention) * update;
      float scale = linearBeforeReset ? gates[width + unit] : 1;
      float fresh = (float) Math.tanh(gates[candidate + unit] + scale * product[candidate + unit]);
      float dKept = dH[unit] * (h[unit] - fresh);
      dAttention -= dKept * update;
      dGates[unit] = dKept * kept * (1 - update);
      dGates[candidate + unit] = dH[unit] * (1 - kept) * (1 - fresh * fresh);
      dProduct[candidate + unit] = dGates[candidate + unit] * scale;
      dH[unit] *= kept;
    }
    float[] dOperand = new float[width];
    hiddenWeights.pull(operand, candidate, end, dProduct, dOperand);
    for (int unit = 0; unit < width; unit++) {
      float reset = gates[width + unit];
      float dReset;
      if (linearBeforeReset) {
        dReset = dGates[candidate + unit] * product[candidate + unit];
        biasGradient[end + unit] += dProduct[candidate + unit];
        dH[unit] += dOperand[unit];
      } else {
        dReset = dOperand[unit] * h[unit];
        dH[unit] += dOperand[unit] * reset;
      }
      dGates[width + unit] = dReset * reset * (1 - reset);
    }
    hiddenWeights.pull(h, 0, candidate, dGates, dH);
    inputWeights.pull(x, 0, end, dGates, dX);
    for (int gate = 0; gate < end; gate++) {
      biasGradient[gate] += dGates[gate];
    }
    return dAttention;
  }

  /** An absent state is zeros. */
  private float[] read(Argument argument) {
    return memories.containsKey(argument) ? memories.get(argument).read() : new float[rows * width];
  }

  private static float[] slice(float[] matrix, int row, int columns) {
    return Arrays.copyOfRange(matrix, row * columns, (row + 1) * columns);
  }
}
