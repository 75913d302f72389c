package dflow.internal.graph;

import dflow.ShapeException;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BiFunction;

/** The nodes that merge several others. */
final class Joins {
  private Joins() {}

  static Symbol concat(List<Symbol> inputs, Shape shape, Dataflow graph) {
    BitSet backward = new BitSet();
    int next = 0;
    for (Symbol input : inputs) {
      int start = next;
      int last = input.shape().last();
      input.shape().backward().stream()
          .forEach(column -> backward.set(column / last * shape.last() + start + column % last));
      next += last;
    }
    int leading = shape.leading();
    return join(
        inputs,
        shape.withBackward(backward),
        graph,
        (tape, parts) -> {
          parts.replaceAll(part -> Movement.reshape(tape, part, part.width() / leading));
          return Movement.reshape(tape, Movement.concat(tape, parts), shape.width());
        });
  }

  /** A sum, a difference or a product of any number of values. */
  static Symbol arithmetic(String function, List<Symbol> inputs, Shape shape, Dataflow graph) {
    Symbol result = inputs.get(0);
    for (Symbol input : inputs.subList(1, inputs.size())) {
      boolean lone = result.shape().width() == 1 && input.shape().width() == 1;
      result = graph.apply(function, lone ? List.of(1) : shape.dims(), result, input);
    }
    // Format 1 has it that joining blueprints loses their directions.
    long varying = inputs.stream().filter(input -> !input.shape().fixed()).count();
    return result.as(varying == 1 && inputs.size() > 1 ? directed(inputs, shape) : shape);
  }

  static Symbol elementwise(String function, List<Symbol> inputs, Shape shape, Dataflow graph) {
    Symbol result = graph.apply(function, shape.dims(), inputs.toArray(new Symbol[0]));
    return result.as(directed(inputs, shape));
  }

  /**
   * Columns keep their direction if the operands agree on it. Those that are repeated have no say.
   */
  private static Shape directed(List<Symbol> inputs, Shape shape) {
    Set<BitSet> directions = new HashSet<>();
    for (Shape input : Lowering.shapes(inputs)) {
      if (input.sequence() && input.width() == shape.width()) {
        directions.add(input.backward());
      }
    }
    return directions.size() == 1 ? shape.withBackward(directions.iterator().next()) : shape;
  }

  /** An operation on values that have all been brought to the same rows and steps. */
  static Symbol join(
      List<Symbol> inputs,
      Shape shape,
      Dataflow graph,
      BiFunction<Tape, List<Value>, Value> merge) {
    String layer = graph.layer;
    Symbol[] arguments = new Symbol[inputs.size()];
    for (int index = 0; index < arguments.length; index++) {
      arguments[index] = shape.fixed() ? inputs.get(index) : graph.perRow(inputs.get(index));
    }
    Dataflow.Body body =
        (pass, signals) -> {
          Packing packing = null;
          for (Signal x : signals) {
            packing = common(pass, layer, packing, x);
          }
          List<Value> parts = new ArrayList<>();
          for (Signal x : signals) {
            parts.add(x.over(pass.tape(), packing));
          }
          return Signal.numbers(merge.apply(pass.tape(), parts), packing);
        };
    return graph.add(shape, body, arguments);
  }

  /** The packing of a join's sequences so far, or null, with one more of its arguments. */
  static Packing common(Pass pass, String layer, Packing packing, Signal x) {
    if (packing == null || x.packing() == null || x.packing() == packing) {
      return packing == null ? x.packing() : packing;
    }
    requireEqual(pass, layer, packing.lengths(), x.packing().lengths());
    return packing;
  }

  static void requireEqual(Pass pass, String layer, int[] lengths, int[] others) {
    int row = Arrays.mismatch(lengths, others);
    if (row >= 0) {
      throw new ShapeException(
          "Layer '%s' joins sequences of equal lengths, but row %d has lengths %d and %d.",
          layer, pass.shard().first() + row, lengths[row], others[row]);
    }
  }
}
