package dflow.ops;

import static dflow.internal.Arguments.given;

import dflow.Scope;
import dflow.internal.engine.Device;
import dflow.internal.engine.Scopes;
import dflow.internal.ops.Canonical;
import dflow.internal.ops.CudnnBackward;
import dflow.internal.ops.CudnnForward;
import dflow.internal.ops.CudnnInputs;
import dflow.internal.ops.CudnnOptions;
import dflow.internal.ops.CudnnStack;
import dflow.internal.ops.Operand;
import dflow.internal.ops.Reserve;
import java.util.List;
import java.util.function.Consumer;

/**
 * TensorFlow's {@code CudnnRNNV3} and {@code CudnnRNNBackpropV3}, on any device. An instance is an
 * immutable set of options, and each option's method gives a changed copy.
 *
 * <p>Shapes are for T steps, N rows, input width I, H units, L layers and D directions. P is {@code
 * numProj}, or H without one.
 */
public final class CudnnRnn {
  /**
   * What the forward pass gives.
   *
   * @param output {@code [T, N, D·P]}, with zeros past each length
   * @param outputH the state at each sequence's end
   * @param outputC likewise for an LSTM, and otherwise a scalar
   * @param reserveSpace null unless training
   * @param hostReserved always 0: TensorFlow neither fills nor reads it
   */
  public record Outputs(
      FloatArray output,
      FloatArray outputH,
      FloatArray outputC,
      ReserveSpace reserveSpace,
      byte hostReserved) {}

  /** The gradients, each shaped like its input. That of inputC is a scalar unless for an LSTM. */
  public record Gradients(
      FloatArray inputBackprop,
      FloatArray inputHBackprop,
      FloatArray inputCBackprop,
      FloatArray paramsBackprop) {}

  /**
   * The parameters as one array for each gate, ordered by layer, then direction.
   *
   * @param weights each gate's input matrix, then each gate's state matrix, then any projection
   * @param biases each gate's input bias, then each gate's state bias
   */
  public record CanonicalParams(List<FloatArray> weights, List<FloatArray> biases) {}

  private final CudnnOptions options;
  private final boolean training;

  /** TensorFlow's defaults: a time-major LSTM in one direction, in training, with no dropout. */
  public CudnnRnn() {
    this(new CudnnOptions("lstm", "linear_input", "unidirectional", 0f, 0, 0, 0, true), true);
  }

  private CudnnRnn(CudnnOptions options, boolean training) {
    this.options = options;
    this.training = training;
  }

  /** {@code "lstm"}, {@code "gru"}, {@code "rnn_tanh"} or {@code "rnn_relu"}. */
  public CudnnRnn rnnMode(String value) {
    return with(draft -> draft.rnnMode = value);
  }

  /**
   * {@code "linear_input"}, {@code "skip_input"} for a first layer with no input weights, or {@code
   * "auto_select"}, which skips when the input is as wide as the cell.
   */
  public CudnnRnn inputMode(String value) {
    return with(draft -> draft.inputMode = value);
  }

  /** {@code "unidirectional"} or {@code "bidirectional"}. */
  public CudnnRnn direction(String value) {
    return with(draft -> draft.direction = value);
  }

  /** The share of values dropped between layers in training. */
  public CudnnRnn dropout(float value) {
    return with(draft -> draft.dropout = value);
  }

  /** The high half of the dropout seed. The same two seeds give the same masks. */
  public CudnnRnn seed(int value) {
    return with(draft -> draft.seed = value);
  }

  /** The low half of the dropout seed. */
  public CudnnRnn seed2(int value) {
    return with(draft -> draft.seed2 = value);
  }

  /** The width that an LSTM projects to, or 0 for none. */
  public CudnnRnn numProj(int value) {
    return with(draft -> draft.numProj = value);
  }

  /**
   * If false, the first two extents of every sequence and state are swapped. As in TensorFlow, a
   * state's values keep the time-major order: it is reshaped, not transposed.
   */
  public CudnnRnn timeMajor(boolean value) {
    return with(draft -> draft.timeMajor = value);
  }

  /** If false, there is no dropout and no reserve. */
  public CudnnRnn isTraining(boolean value) {
    return with(draft -> draft.isTraining = value);
  }

  /**
   * Runs the network.
   *
   * @param input {@code [T, N, I]}
   * @param inputH {@code [L·D, N, P]}
   * @param inputC {@code [L·D, N, H]}; ignored unless for an LSTM
   * @param params flat, of length {@link #paramsSize}
   * @param sequenceLengths from 0 to T for each row
   */
  public Outputs forward(
      Scope scope,
      FloatArray input,
      FloatArray inputH,
      FloatArray inputC,
      FloatArray params,
      int[] sequenceLengths) {
    Device device = Scopes.deviceOf(given("scope", scope));
    List<Operand> arrays = FloatArray.operands(input, inputH, inputC, params);
    CudnnForward pass =
        new CudnnForward(device, new CudnnInputs(options, arrays, sequenceLengths), training);
    List<FloatArray> results = FloatArray.resultsOf(pass);
    ReserveSpace reserve = training ? new ReserveSpace(pass.reserve()) : null;
    return new Outputs(results.get(0), results.get(1), results.get(2), reserve, (byte) 0);
  }

  /**
   * The gradients, computed in the reserve's scope. The options, inputs and outputs must be those
   * of the forward pass. A null gradient means zeros. The reserve can be used again.
   */
  public Gradients backprop(
      FloatArray input,
      FloatArray inputH,
      FloatArray inputC,
      FloatArray params,
      int[] sequenceLengths,
      FloatArray output,
      FloatArray outputH,
      FloatArray outputC,
      FloatArray outputBackprop,
      FloatArray outputHBackprop,
      FloatArray outputCBackprop,
      ReserveSpace reserveSpace,
      byte hostReserved) {
    List<Operand> arrays =
        FloatArray.operands(
            input,
            inputH,
            inputC,
            params,
            output,
            outputH,
            outputC,
            outputBackprop,
            outputHBackprop,
            outputCBackprop);
    Reserve reserve = reserveSpace == null ? null : reserveSpace.reserve;
    List<FloatArray> results =
        FloatArray.resultsOf(new CudnnBackward(options, arrays, sequenceLengths, reserve));
    return new Gradients(results.get(0), results.get(1), results.get(2), results.get(3));
  }

  /** The length of {@code params}, which has no padding. */
  public int paramsSize(int numLayers, int numUnits, int inputSize) {
    return new CudnnStack(options, numLayers, numUnits, inputSize).size();
  }

  /** Splits {@code params} into weights and biases. */
  public CanonicalParams paramsToCanonical(
      int numLayers, int numUnits, int inputSize, FloatArray params) {
    CudnnStack stack = new CudnnStack(options, numLayers, numUnits, inputSize);
    List<FloatArray> parts =
        FloatArray.resultsOf(Canonical.fromParams(stack, FloatArray.operands(params).get(0)));
    int weights = stack.weights().size();
    return new CanonicalParams(parts.subList(0, weights), parts.subList(weights, parts.size()));
  }

  /** Joins weights and biases, ordered as in {@link CanonicalParams}, into {@code params}. */
  public FloatArray canonicalToParams(
      int numLayers,
      int numUnits,
      int inputSize,
      List<FloatArray> weights,
      List<FloatArray> biases) {
    CudnnStack stack = new CudnnStack(options, numLayers, numUnits, inputSize);
    return FloatArray.resultsOf(
            Canonical.toParams(stack, operands("weights", weights), operands("biases", biases)))
        .get(0);
  }

  private static List<Operand> operands(String subject, List<FloatArray> arrays) {
    return FloatArray.operands(given(subject, arrays).toArray(FloatArray[]::new));
  }

  private CudnnRnn with(Consumer<Draft> change) {
    Draft draft = new Draft();
    change.accept(draft);
    return draft.finish();
  }

  /** A copy of the options that can be changed. */
  private final class Draft {
    String rnnMode = options.rnnMode();
    String inputMode = options.inputMode();
    String direction = options.direction();
    float dropout = options.dropout();
    int seed = options.seed();
    int seed2 = options.seed2();
    int numProj = options.numProj();
    boolean timeMajor = options.timeMajor();
    boolean isTraining = training;

    CudnnRnn finish() {
      return new CudnnRnn(
          new CudnnOptions(rnnMode, inputMode, direction, dropout, seed, seed2, numProj, timeMajor),
          isTraining);
    }
  }
}
