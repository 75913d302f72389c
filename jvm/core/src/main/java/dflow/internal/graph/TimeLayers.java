package dflow.internal.graph;

import dflow.internal.backend.Arithmetic;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.BiFunction;

/** The layers that summarise, make or reorder the time axis. */
final class TimeLayers {
  private enum Pool {
    MEAN,
    MAX,
    SUM,
    FIRST,
    LAST
  }

  private TimeLayers() {}

  static Layer abbreviate(Node node, Shape input) {
    BitSet backward = input.backward();
    return summary(
        node,
        input,
        (tape, x) -> {
          Value last = end(tape, x, false);
          if (backward.isEmpty()) {
            return last;
          }
          Value first = end(tape, x, true);
          List<Value> parts = new ArrayList<>();
          for (int start = 0, stop; start < input.width(); start = stop) {
            boolean reversed = backward.get(start);
            stop = reversed ? backward.nextClearBit(start) : backward.nextSetBit(start);
            stop = stop < 0 ? input.width() : stop;
            parts.add(Movement.columns(tape, reversed ? first : last, start, stop - start));
          }
          return Movement.concat(tape, parts);
        });
  }

  static Layer pool(Node node, Shape input) {
    Pool kind = node.choice("kind", Pool.class);
    return summary(
        node,
        input,
        (tape, x) ->
            switch (kind) {
              case FIRST, LAST -> end(tape, x, kind == Pool.FIRST);
              case MAX ->
                  Calculation.maximum(
                      tape, x.value(), x.packing().rowOfToken(), x.packing().rows());
              case SUM -> sum(tape, x);
              case MEAN -> mean(tape, x);
            });
  }

  static Layer repeat(Node node, Shape input) {
    node.require(!input.sequence(), "needs a vector");
    int steps = node.count("steps");
    return new Layer(
        Shape.numbers(true, input.width()),
        (pass, arguments) -> {
          Packing packing = equalLengths(pass.rows(), steps);
          return Signal.numbers(spread(pass.tape(), arguments.get(0).value(), packing), packing);
        });
  }

  static Layer unflatten(Node node, Shape input) {
    int steps = node.count("steps");
    node.require(!input.sequence() && input.width() % steps == 0, "needs a vector of whole steps");
    int width = input.width() / steps;
    return new Layer(
        Shape.numbers(true, width),
        (pass, arguments) -> {
          Packing packing = equalLengths(pass.rows(), steps);
          Value rows = Movement.reshape(pass.tape(), arguments.get(0).value(), width);
          return Signal.numbers(Movement.permute(pass.tape(), rows, packing.fromRows()), packing);
        });
  }

  private static Packing equalLengths(int rows, int steps) {
    int[] lengths = new int[rows];
    Arrays.fill(lengths, steps);
    return new Packing(lengths);
  }

  static Layer reverse(Node node, Shape input) {
    node.require(input.sequence(), "needs a sequence");
    return new Layer(
        Shape.numbers(true, input.width()),
        (pass, arguments) -> {
          Signal x = arguments.get(0);
          return x.with(Movement.permute(pass.tape(), x.value(), x.packing().reversal()));
        });
  }

  /** Each row's vector, at every step of that row. */
  static Value spread(Tape tape, Value vectors, Packing packing) {
    return Movement.gather(tape, vectors, packing.rowOfToken());
  }

  private static Layer summary(Node node, Shape input, BiFunction<Tape, Signal, Value> function) {
    node.require(input.sequence(), "needs a sequence");
    return new Layer(
        Shape.numbers(false, input.width()),
        (pass, arguments) -> Signal.numbers(function.apply(pass.tape(), arguments.get(0)), null));
  }

  private static Value end(Tape tape, Signal x, boolean first) {
    Packing packing = x.packing();
    int[] index = new int[packing.rows()];
    Arrays.setAll(index, row -> packing.position(row, first ? 0 : packing.lengths()[row] - 1));
    return Movement.gather(tape, x.value(), index);
  }

  private static Value sum(Tape tape, Signal x) {
    return Calculation.sum(tape, x.value(), x.packing().rowOfToken(), x.packing().rows());
  }

  private static Value mean(Tape tape, Signal x) {
    int[] lengths = x.packing().lengths();
    float[] shares = new float[lengths.length];
    for (int row = 0; row < lengths.length; row++) {
      shares[row] = 1f / Math.max(lengths[row], 1);
    }
    return Calculation.combine(
        tape, Arithmetic.MULTIPLY, sum(tape, x), Movement.constant(tape, 1, shares));
  }
}
