package dflow.internal.ops;

import static dflow.internal.Arguments.given;

import dflow.ShapeException;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The five arguments that the forward and backward operators share, checked against each other.
 * Whatever {@code time_major} says, a state's values are read as {@code [depth, batch, width]}:
 * TensorFlow changes only the declared shape.
 */
public final class CudnnInputs {
  final CudnnOptions options;
  final CudnnStack stack;
  final Padding padding;
  final int inputWidth;
  final int outputWidth;
  final List<Integer> hiddenShape;

  /** That of a scalar, unless the cell is an LSTM. */
  final List<Integer> memoryShape;

  /** The input without its padding. */
  final FloatBuffer steps;

  final List<FloatBuffer> state = new ArrayList<>();
  final FloatBuffer params;

  /** Checks {@code arrays}, which are input, input_h, input_c and params. */
  public CudnnInputs(CudnnOptions options, List<Operand> arrays, int[] lengths) {
    this.options = options;
    List<Integer> input = axes("input", arrays.get(0), "time");
    padding = new Padding(input, given("sequence_lengths", lengths), options.timeMajor());
    inputWidth = input.get(2);

    List<Integer> hidden = axes("input_h", arrays.get(1), "layers * directions");
    int depth = hidden.get(options.timeMajor() ? 0 : 1);
    boolean projected = options.isLstm() && options.numProj() > 0;
    int width = projected ? options.numProj() : hidden.get(2);
    hiddenShape = padding.shape(depth, width);
    addState("input_h", arrays.get(1), hiddenShape, projected ? "num_proj" : "num_units");
    if (depth % options.directions() != 0) {
      throw new ShapeException(
          "input_h expects two slices for each bidirectional layer, got %d in %s.", depth, hidden);
    }
    int units = projected ? axes("input_c", arrays.get(2), "layers * directions").get(2) : width;
    memoryShape = options.isLstm() ? padding.shape(depth, units) : List.of();
    if (options.isLstm()) {
      addState("input_c", arrays.get(2), memoryShape, "num_units");
    }

    stack = new CudnnStack(options, depth / options.directions(), units, inputWidth);
    outputWidth = options.directions() * width;
    params = Checks.finite("params", stack.check(arrays.get(3)));
    steps = Checks.finite("input", padding.strip(arrays.get(0).values(), inputWidth));
  }

  /** The shapes of output, output_h and output_c. */
  List<List<Integer>> outputShapes() {
    return List.of(padding.shape(outputWidth), hiddenShape, memoryShape);
  }

  /** For each argument, something small that differs if the argument does. */
  Map<String, Object> fingerprints() {
    Map<String, Object> prints = new LinkedHashMap<>();
    prints.put("sequence_lengths", Arrays.stream(padding.lengths()).boxed().toList());
    prints.put("input", List.of(padding.shape(inputWidth), hash(steps)));
    prints.put("input_h", List.of(hiddenShape, hash(state.get(0))));
    if (options.isLstm()) {
      prints.put("input_c", List.of(memoryShape, hash(state.get(1))));
    }
    prints.put("params", hash(params));
    return prints;
  }

  private List<Integer> axes(String subject, Operand array, String depth) {
    List<Integer> shape = given(subject, array).shape();
    return options.timeMajor()
        ? Checks.rank(subject, shape, depth, "batch", "width")
        : Checks.rank(subject, shape, "batch", depth, "width");
  }

  private void addState(String subject, Operand array, List<Integer> shape, String width) {
    String axes =
        options.timeMajor() ? "layers * directions, batch, " : "batch, layers * directions, ";
    state.add(Checks.finite(subject, Checks.shaped(subject, array, shape, axes + width)));
  }

  private static long hash(FloatBuffer values) {
    long hash = 0;
    for (int index = 0; index < values.limit(); index++) {
      hash = (hash + Float.floatToRawIntBits(values.get(index))) * 0x9E3779B97F4A7C15L;
      hash ^= hash >>> 32;
    }
    return hash;
  }
}
