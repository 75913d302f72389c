package dflow.internal.graph;

import dflow.ShapeException;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Shape.Level;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Runs layers on the array in each row or step, as a sequence of its own. The first slots of their
 * graph hold that sequence, and then each value taken from outside.
 */
final class Within implements Dataflow.Body {
  private final String name;
  private final boolean hasLengths;

  /** The size of the axis that becomes time, and of the one that time becomes again, or 0. */
  private final int stepsIn;

  private final int stepsOut;
  private final List<Shape> outer;
  private final Dataflow graph;
  private final List<Program.StateEntry> entries;
  private final Symbol result;
  private final Schedule schedule;

  private Within(Node node, List<Shape> inputs, Declarations declarations) {
    name = node.name();
    hasLengths = node.flag("lengths");
    Shape x = inputs.get(0);
    stepsIn = x.dims().get(0);
    stepsOut = node.has("steps") ? node.count("steps") : 0;
    outer = inputs.subList(hasLengths ? 2 : 1, inputs.size());
    node.require(outer.stream().noneMatch(Shape::sequence), "takes a sequence from outside");
    node.require(!(x.ids() && hasLengths), "has lengths for characters");
    graph = new Dataflow(declarations);
    Shape steps = Shape.numbers(Level.SEQUENCE, x.dims().subList(1, x.dims().size()));
    Map<String, Symbol> arguments = new HashMap<>();
    arguments.put(
        "x", graph.source(new Shape(steps.level(), x.ids(), steps.dims(), steps.backward())));
    outer.forEach(shape -> arguments.put("outer." + (arguments.size() - 1), graph.source(shape)));
    List<Symbol> results = new ArrayList<>();
    entries =
        declarations.apart(
            () -> results.addAll(Nested.lower(node, "", arguments, List.of("y"), graph)));
    result = graph.perRow(results.get(0));
    node.require(result.shape().sequence() == stepsOut > 0, "has steps that its layers lack");
    graph.varies |= hasLengths || x.ids();
    schedule = new Schedule(graph, graph.before(result.slot()), new int[] {result.slot()}, false);
  }

  static Symbol lower(Node node, List<Symbol> inputs, Dataflow graph) {
    List<Shape> shapes = Lowering.shapes(inputs);
    Within within = new Within(node, shapes, graph.declarations);
    Symbol[] arguments = inputs.toArray(new Symbol[0]);
    for (int at = 0; at < arguments.length - within.outer.size(); at++) {
      arguments[at] = graph.perRow(arguments[at]);
    }
    Symbol symbol =
        graph.add(Kind.of(node).shape(node, shapes, within.result.shape()), within, arguments);
    graph.inherit(symbol, within.graph);
    return symbol;
  }

  @Override
  public Signal apply(Pass pass, List<Signal> arguments) {
    Tape tape = pass.tape();
    Packing arrays = null;
    for (Signal argument : arguments) {
      arrays = Joins.common(pass, name, arrays, argument);
    }
    Signal x = arguments.get(0);
    // A word that comes again is spelled once, unless its place or its row makes a difference.
    boolean alike =
        x.ids() != null && outer.isEmpty() && !(graph.drops && pass.feed().dropout() != null);
    int[] places = alike ? new int[x.ids().length / stepsIn] : null;
    Signal steps =
        x.ids() != null
            ? characters(alike ? distinct(x.ids(), places) : x.ids())
            : numbers(
                tape,
                x.over(tape, arrays),
                hasLengths ? arguments.get(1).over(tape, arrays) : null);
    Pass inner = new Pass(pass, arrays, steps.packing().rows(), graph, entries);
    inner.signals[0] = steps;
    for (int at = 0; at < outer.size(); at++) {
      Signal given = arguments.get(arguments.size() - outer.size() + at);
      inner.signals[1 + at] = outer.get(at).fixed() ? given : given.with(given.over(tape, arrays));
    }
    schedule.run(inner, inner.signals);
    Signal y = inner.signals[result.slot()];
    Value each = stepsOut == 0 ? y.value() : padded(tape, y);
    return Signal.numbers(alike ? Movement.gather(tape, each, places) : each, arrays);
  }

  /** The ids of each different word. It fills in where each word is among those. */
  private int[] distinct(int[] ids, int[] places) {
    Map<IntBuffer, Integer> seen = new HashMap<>();
    IntBuffer words = IntBuffer.allocate(ids.length);
    for (int word = 0; word < places.length; word++) {
      IntBuffer letters = IntBuffer.wrap(ids, word * stepsIn, length(ids, word));
      places[word] = seen.computeIfAbsent(letters, fresh -> seen.size());
      if (words.position() == places[word] * stepsIn) {
        words.put(ids, word * stepsIn, stepsIn);
      }
    }
    return Arrays.copyOf(words.array(), words.position());
  }

  private int length(int[] ids, int word) {
    int length = 0;
    while (length < stepsIn && ids[word * stepsIn + length] >= 0) {
      length++;
    }
    return length;
  }

  private Signal characters(int[] ids) {
    int[] lengths = new int[ids.length / stepsIn];
    Arrays.setAll(lengths, word -> length(ids, word));
    Packing packing = new Packing(lengths);
    return Signal.ids(packing.map((word, step) -> ids[word * stepsIn + step]), packing);
  }

  private Signal numbers(Tape tape, Value arrays, Value counts) {
    int[] lengths = new int[arrays.rows()];
    if (counts == null) {
      Arrays.fill(lengths, stepsIn);
    } else {
      read(tape.workspace().kernels(), counts.tensor(), lengths);
    }
    Packing packing = new Packing(lengths);
    Value steps = Movement.reshape(tape, arrays, arrays.width() / stepsIn);
    int[] index = packing.map((row, step) -> row * stepsIn + step);
    return Signal.numbers(Movement.gather(tape, steps, index), packing);
  }

  private void read(Kernels kernels, Tensor counts, int[] lengths) {
    FloatBuffer values = FloatBuffer.allocate(lengths.length);
    kernels.download(counts, values);
    kernels.await();
    for (int row = 0; row < lengths.length; row++) {
      lengths[row] = (int) values.get(row);
      if (lengths[row] != values.get(row) || lengths[row] < 0 || lengths[row] > stepsIn) {
        throw new ShapeException(
            "Layer '%s' expects lengths that are whole numbers from 0 to %d, got %s.",
            name, stepsIn, values.get(row));
      }
    }
  }

  private Value padded(Tape tape, Signal y) {
    if (Arrays.stream(y.packing().lengths()).anyMatch(length -> length > stepsOut)) {
      throw new ShapeException("Layer '%s' gives more steps than its %d.", name, stepsOut);
    }
    Tensor.checkSize((long) y.packing().rows() * stepsOut);
    Value steps = Movement.gather(tape, y.value(), y.packing().padded(stepsOut));
    return Movement.reshape(tape, steps, stepsOut * steps.width());
  }
}
