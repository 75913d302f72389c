package dflow.internal.graph;

import dflow.internal.backend.Tensor;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntBinaryOperator;

/** A convolution over time: each output step's window is gathered into one row, then multiplied. */
final class Convolution implements Layer.Body {
  private enum Padding {
    CAUSAL,
    SAME,
    VALID
  }

  private final int kernel;
  private final int stride;
  private final int dilation;
  private final Padding padding;
  private final int product;

  /** How many steps a window spans beyond its first. */
  private final int reach;

  /** The state entry with the {@code reach} steps before step 0, or -1. */
  private final int history;

  private Convolution(Node node, int inputWidth, Declarations declarations) {
    int width = node.count("width");
    kernel = node.count("kernel");
    stride = node.count("stride");
    dilation = node.count("dilation");
    padding = node.choice("padding", Padding.class);
    int weight = declarations.parameter(node, "weight", List.of(width, inputWidth, kernel));
    int bias = declarations.parameter(node, "bias", List.of(width));
    product = declarations.product(new Product(weight, bias, 0, width, kernel));
    reach = Tensor.checkSize((kernel - 1L) * dilation);
    boolean remembers = padding == Padding.CAUSAL && reach > 0;
    history = remembers ? declarations.state(node, "history", reach, inputWidth) : -1;
  }

  static Layer lower(Node node, Shape input, Declarations declarations) {
    node.require(input.sequence(), "needs a sequence");
    return new Layer(
        Shape.numbers(true, node.count("width")),
        new Convolution(node, input.width(), declarations));
  }

  @Override
  public Signal apply(Pass pass, List<Signal> arguments) {
    Tape tape = pass.tape();
    Signal x = arguments.get(0);
    Packing in = x.packing();
    Value steps = x.value();
    IntBinaryOperator position = in::position;
    if (history >= 0) {
      // The history goes below the sequence, where negative steps find it.
      steps = Movement.stack(tape, List.of(steps, pass.firstState(history, null)));
      position =
          (row, step) ->
              step < 0 ? in.tokens() + (reach + step) * in.rows() + row : in.position(row, step);
      pass.setLastState(history, Movement.gather(tape, steps, lastSteps(in, position)));
    }
    Packing out = new Packing(Arrays.stream(in.lengths()).map(this::outputLength).toArray());
    Value windows = Movement.gather(tape, steps, windows(in, out, position));
    windows = Movement.reshape(tape, windows, kernel * steps.width());
    return Signal.numbers(pass.linear(product).apply(windows), out);
  }

  private int outputLength(int length) {
    int starts = padding == Padding.VALID ? length - reach : length;
    return starts <= 0 ? 0 : (starts - 1) / stride + 1;
  }

  /** How many steps before step 0 the first window starts. */
  private int lead(int length) {
    return switch (padding) {
      case CAUSAL -> reach;
      case SAME -> Math.max(0, (outputLength(length) - 1) * stride + reach + 1 - length) / 2;
      case VALID -> 0;
    };
  }

  private int[] windows(Packing in, Packing out, IntBinaryOperator position) {
    int[] rows = out.rowOfToken();
    int[] starts = out.map((row, step) -> step * stride - lead(in.lengths()[row]));
    int[] index = new int[Tensor.checkSize((long) rows.length * kernel)];
    Arrays.setAll(
        index,
        at -> position.applyAsInt(rows[at / kernel], starts[at / kernel] + at % kernel * dilation));
    return index;
  }

  private int[] lastSteps(Packing in, IntBinaryOperator position) {
    int rows = in.rows();
    int[] index = new int[reach * rows];
    Arrays.setAll(
        index, at -> position.applyAsInt(at % rows, in.lengths()[at % rows] - reach + at / rows));
    return index;
  }
}
