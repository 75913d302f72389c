package dflow.internal.graph;

import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.BiFunction;

/** The layers that summarise, make or reorder the time axis. */
final class TimeLayers {
  private TimeLayers() {}

  static Symbol abbreviate(Symbol x, Shape shape, Dataflow graph) {
    BitSet backward = x.shape().backward();
    Symbol last = pool("last", x, shape, graph);
    if (backward.isEmpty()) {
      return last;
    }
    int width = shape.width();
    List<Integer> flat = List.of(width);
    List<Symbol> ends = List.of(last.as(flat), pool("first", x, shape, graph).as(flat));
    Symbol both = Joins.concat(ends, Shape.numbers(shape.level(), List.of(2 * width)), graph);
    return Axes.gather(graph, both, flat, column -> backward.get(column) ? width + column : column);
  }

  static Symbol pool(String kind, Symbol x, Shape shape, Dataflow graph) {
    if (kind.equals("mean")) {
      Shape count = Shape.numbers(shape.level(), List.of(1));
      Symbol steps = summary(x, count, graph, TimeLayers::steps);
      return graph.apply("divide", pool("sum", x, shape, graph), steps);
    }
    return summary(
        x,
        shape,
        graph,
        (tape, in) ->
            switch (kind) {
              case "max" ->
                  Calculation.maximum(
                      tape, in.value(), in.packing().rowOfToken(), in.packing().rows());
              case "sum" ->
                  Calculation.sum(tape, in.value(), in.packing().rowOfToken(), in.packing().rows());
              default -> end(tape, in, kind.equals("first"));
            });
  }

  static Symbol repeat(int steps, Symbol x, Shape shape, Dataflow graph) {
    Dataflow.Body body =
        (pass, in) -> {
          Packing packing = equalLengths(pass.rows(), steps);
          return Signal.numbers(in.get(0).over(pass.tape(), packing), packing);
        };
    return graph.add(shape, body, graph.perRow(x));
  }

  static Symbol unflatten(int steps, Symbol x, Shape shape, Dataflow graph) {
    if (shape.leading() > 1) {
      Symbol cut = x.as(List.of(shape.leading(), steps, shape.last()));
      x = Axes.transpose(graph, cut, List.of(1, 0, 2));
    }
    Dataflow.Body body =
        (pass, in) -> {
          Packing packing = equalLengths(pass.rows(), steps);
          Value rows = Movement.reshape(pass.tape(), in.get(0).value(), shape.width());
          return Signal.numbers(Movement.permute(pass.tape(), rows, packing.fromRows()), packing);
        };
    return graph.add(shape, body, graph.perRow(x));
  }

  static Symbol reverse(Symbol x, Shape shape, Dataflow graph) {
    Dataflow.Body body =
        (pass, arguments) -> {
          Signal in = arguments.get(0);
          return in.with(Movement.permute(pass.tape(), in.value(), in.packing().reversal()));
        };
    return graph.add(shape, body, x);
  }

  private static Packing equalLengths(int rows, int steps) {
    int[] lengths = new int[rows];
    Arrays.fill(lengths, steps);
    return new Packing(lengths);
  }

  private static Symbol summary(
      Symbol x, Shape shape, Dataflow graph, BiFunction<Tape, Signal, Value> function) {
    return graph.add(
        shape, (pass, in) -> Signal.numbers(function.apply(pass.tape(), in.get(0)), null), x);
  }

  static Value end(Tape tape, Signal x, boolean first) {
    Packing packing = x.packing();
    int[] index = new int[packing.rows()];
    Arrays.setAll(index, row -> packing.position(row, first ? 0 : packing.lengths()[row] - 1));
    return Movement.gather(tape, x.value(), index);
  }

  /** Each row's length, or 1 if it is empty. */
  private static Value steps(Tape tape, Signal x) {
    int[] lengths = x.packing().lengths();
    float[] counts = new float[lengths.length];
    for (int row = 0; row < lengths.length; row++) {
      counts[row] = Math.max(lengths[row], 1);
    }
    return Movement.constant(tape, 1, counts);
  }
}
