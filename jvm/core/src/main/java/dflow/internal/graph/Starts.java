package dflow.internal.graph;

import dflow.internal.graph.Program.StateEntry;
import dflow.internal.tape.Fused;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The first state of a recurrent node: what the call gives, or else an encoder's last state, one of
 * the node's inputs, or zeros.
 *
 * <p>A new stream's state is zeros. So a node that starts from vectors has one more entry, which
 * says whether it has taken them yet.
 */
final class Starts {
  /** The node's input that starts an entry, and the formula that chooses between the two. */
  private record Vector(int argument, int depth, int width, Fused choice) {}

  private final List<Stack.Entry> entries;

  /** For each entry, its vector or null. */
  private final List<Vector> vectors = new ArrayList<>();

  /** The position of the further entry, or -1. */
  private final int taken;

  Starts(Node node, List<Stack.Entry> entries, List<Shape> inputs, Declarations declarations) {
    this.entries = entries;
    List<String> keys = keys(node);
    node.require(
        entries.stream().map(Stack.Entry::key).toList().containsAll(keys),
        "starts from a state that it has no place for");
    for (Stack.Entry entry : entries) {
      int argument = 1 + keys.indexOf(entry.key());
      StateEntry state = declarations.states.get(entry.position());
      Shape given = inputs.get(argument);
      boolean stacked =
          given.dims().get(0) == state.depth() && given.width() == state.depth() * state.width();
      node.require(
          argument == 0 || !given.sequence() && (stacked || given.width() == state.width()),
          "starts from a state of another shape");
      vectors.add(
          argument == 0
              ? null
              : new Vector(
                  argument,
                  state.depth(),
                  state.width(),
                  Fused.of(state.width(), "(where x y z)")));
    }
    boolean streams = !keys.isEmpty() && node.text("direction").equals("forward");
    taken = streams ? declarations.state(node, "initial.taken", 1, 1) : -1;
  }

  /** The entries that start from the node's inputs after the first. */
  static List<String> keys(Node node) {
    return node.has("starts") ? node.texts("starts") : List.of();
  }

  /** The node's inputs, with a vector for each row where they start an entry. */
  Symbol[] arguments(List<Symbol> inputs, Dataflow graph) {
    Symbol[] arguments = inputs.toArray(new Symbol[0]);
    for (Vector vector : vectors) {
      if (vector != null) {
        arguments[vector.argument] = graph.perRow(arguments[vector.argument]);
      }
    }
    return arguments;
  }

  /** Each entry, as {@code [depth × rows, width]}. */
  List<Value> first(Pass pass, List<Signal> arguments) {
    Tape tape = pass.tape();
    States states = pass.states;
    int rows = pass.rows();
    Value flags = taken < 0 ? null : states.start(taken, null);
    List<Value> first = new ArrayList<>();
    for (Stack.Entry entry : entries) {
      Vector vector = vectors.get(first.size());
      Value initial = entry.initial() < 0 ? null : states.last[entry.initial()];
      if (vector != null) {
        initial = spread(tape, arguments.get(vector.argument).value(), vector.depth, vector.width);
      }
      Value state = states.start(entry.position(), initial);
      if (vector != null
          && flags != null
          && states.wasGiven(taken)
          && states.wasGiven(entry.position())) {
        Value each = spread(tape, flags, vector.depth, 1);
        state = vector.choice.apply(tape, state.rows(), each, state, initial)[0];
      }
      first.add(state);
    }
    if (taken >= 0) {
      states.last[taken] = Movement.ones(tape, rows);
    }
    return first;
  }

  /** Each row's one vector, or one for each depth, in the layout of an entry. */
  private static Value spread(Tape tape, Value given, int depth, int width) {
    int rows = given.rows();
    int each = given.width() / width;
    int[] index = new int[depth * rows];
    Arrays.setAll(index, at -> at % rows * each + at / rows % each);
    return Movement.gather(tape, Movement.reshape(tape, given, width), index);
  }
}
