package dflow.internal.backend;

import java.util.ArrayList;
import java.util.List;

/**
 * One layer and direction of a recurrent stack.
 *
 * @param projection the width that an LSTM projects to, or 0
 * @param alpha a relu cell's slope below zero
 */
public record Cell(
    Kind kind, int inputWidth, int width, int projection, boolean peephole, float alpha) {

  // Positions among the parameters.
  public static final int INPUT_WEIGHT = 0;
  public static final int HIDDEN_WEIGHT = 1;
  public static final int INPUT_BIAS = 2;
  public static final int HIDDEN_BIAS = 3;
  public static final int PROJECTION = 4;

  /** The formula, and how many blocks of weights it has. */
  public enum Kind {
    LSTM(4),
    GRU_AFTER(3),
    GRU_BEFORE(3),
    TANH(1),
    RELU(1),
    SIGMOID(1);

    private final int gates;

    Kind(int gates) {
      this.gates = gates;
    }
  }

  /** A parameter's name before the layer suffix, and its shape. */
  public record Part(String name, List<Integer> shape) {}

  /** The number of gates. */
  public int gates() {
    return kind.gates;
  }

  /** The width of the output, which is also that of the hidden state. */
  public int outputWidth() {
    return projection > 0 ? projection : width;
  }

  /** Whether there is a cell state beside the hidden one. */
  public boolean hasMemory() {
    return kind == Kind.LSTM;
  }

  /** The parameters, with PyTorch's names, shapes and order. Peepholes come last. */
  public List<Part> parameters() {
    int rows = Math.multiplyExact(gates(), width);
    List<Part> parts = new ArrayList<>();
    parts.add(new Part("weight_ih", List.of(rows, inputWidth)));
    parts.add(new Part("weight_hh", List.of(rows, outputWidth())));
    parts.add(new Part("bias_ih", List.of(rows)));
    parts.add(new Part("bias_hh", List.of(rows)));
    if (projection > 0) {
      parts.add(new Part("weight_hr", List.of(projection, width)));
    }
    if (peephole) {
      parts.add(new Part("weight_peephole", List.of(3, width)));
    }
    return parts;
  }
}
