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
final class Convolution implements Dataflow.Body {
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

  /** Null unless windows start before step 0 and end by their own step. */
  private final History history;

  /** Of the input's leading axes, each of which is a sequence of its own. */
  private final int positions;

  private Convolution(Node node, Shape input, Declarations declarations) {
    int inputWidth = input.last();
    positions = input.leading();
    int width = node.count("width");
    kernel = node.count("kernel");
    stride = node.count("stride");
    dilation = node.count("dilation");
    padding = node.choice("padding", Padding.class);
    int weight = declarations.parameter(node, "weight", List.of(width, inputWidth, kernel));
    int bias = declarations.parameter(node, "bias", List.of(width));
    product = declarations.product(new Product(weight, bias, 0, width, kernel, false));
    reach = Tensor.checkSize((kernel - 1L) * dilation);
    boolean remembers = padding == Padding.CAUSAL && reach > 0;
    history =
        remembers ? History.declare(node, "history", reach, input.width(), declarations) : null;
  }

  static Symbol lower(Node node, Symbol x, Shape shape, Dataflow graph) {
    return graph.add(shape, new Convolution(node, x.shape(), graph.declarations), x);
  }

  @Override
  public Signal apply(Pass pass, List<Signal> arguments) {
    Tape tape = pass.tape();
    Signal x = arguments.get(0).split(tape, positions);
    Packing in = x.packing();
    Value steps = x.value();
    IntBinaryOperator position = in::position;
    if (history != null) {
      steps = history.extend(pass, steps, in);
      position = (row, step) -> history.position(in, row, step);
    }
    int[] lengths = arguments.get(0).packing().lengths();
    Packing arrays = new Packing(Arrays.stream(lengths).map(this::outputLength).toArray());
    Packing out = positions == 1 ? arrays : arrays.repeated(positions);
    Value windows = Movement.gather(tape, steps, windows(in, out, position));
    windows = Movement.reshape(tape, windows, kernel * steps.width());
    return Signal.numbers(pass.linear(product).apply(windows), out).merged(tape, positions, arrays);
  }

  /** The steps that a node makes of so many. */
  static int length(Node node, int length) {
    int reach = (node.count("kernel") - 1) * node.count("dilation");
    return length(length, node.text("padding").equals("valid") ? reach : 0, node.count("stride"));
  }

  private int outputLength(int length) {
    return length(length, padding == Padding.VALID ? reach : 0, stride);
  }

  private static int length(int length, int lost, int stride) {
    int starts = length - lost;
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
}
