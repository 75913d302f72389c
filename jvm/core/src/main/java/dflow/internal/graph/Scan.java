package dflow.internal.graph;

import dflow.internal.graph.Shape.Level;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** A user's own cell, whose step is a blueprint. */
final class Scan {
  private final Node scan;
  private final Shape input;
  private final List<Shape> outer;
  private final Map<String, Shape> state = new TreeMap<>();

  /** The shape of the step's y, once a step has been read. */
  private Shape output;

  private Scan(Node scan, List<Shape> inputs) {
    this.scan = scan;
    input = Shape.numbers(Level.VECTOR, inputs.get(0).dims());
    outer =
        inputs.subList(1 + (scan.flag("initial") ? 1 : Starts.keys(scan).size()), inputs.size());
    scan.get("state")
        .getAsJsonObject()
        .asMap()
        .forEach((key, dims) -> state.put(key, Shape.numbers(Level.VECTOR, Node.counts(dims))));
  }

  static Symbol lower(Node node, List<Symbol> inputs, Dataflow graph) {
    Declarations declarations = graph.declarations;
    List<Shape> shapes = Lowering.shapes(inputs);
    Scan scan = new Scan(node, shapes);
    Direction direction = node.choice("direction", Direction.class);
    String encoder = node.flag("initial") ? node.inputs().get(1) : null;
    List<Stack.Entry> entries = new ArrayList<>();
    scan.state.forEach(
        (key, shape) -> {
          long size = (long) shape.dims().stream().mapToDouble(n -> n).reduce(1, (a, b) -> a * b);
          entries.add(declarations.entry(node, key, direction.reversed.size(), size, encoder));
        });
    declarations.checkEncoder(node, encoder);
    Starts starts = new Starts(node, entries, shapes, declarations);
    List<Stack.Sweeper> steppers = new ArrayList<>();
    Dataflow step = null;
    for (String suffix : direction.suffixes()) {
      Dataflow own = step = new Dataflow(declarations);
      node.require(
          declarations.apart(() -> steppers.add(scan.read(suffix, own))).isEmpty(),
          "has a layer with a state of its own inside its step");
    }
    Symbol[] arguments = starts.arguments(inputs, graph);
    for (int at = arguments.length - scan.outer.size(); at < arguments.length; at++) {
      arguments[at] = shapes.get(at).sequence() ? graph.byRow(arguments[at]) : arguments[at];
    }
    Shape shape = Kind.of(node).shape(node, shapes, scan.output);
    Stack stack = new Stack(node.name(), direction, 0f, steppers, entries, starts, -1, 1);
    Symbol result = graph.add(shape, stack, arguments);
    graph.inherit(result, step);
    if (direction == Direction.BOTH && shape.leading() > 1) {
      // The stack puts one direction's whole array after the other's.
      Symbol sides = result.as(List.of(2, shape.leading(), scan.output.last()));
      result = Axes.transpose(graph, sides, List.of(1, 0, 2));
    }
    return result.as(direction.marked(shape));
  }

  /** Whether some operation gives a sequence, though it reads none. */
  private static boolean makesTime(Dataflow graph) {
    return graph.slots.stream()
        .anyMatch(
            slot ->
                slot.shape().sequence()
                    && slot.arguments().length > 0
                    && Arrays.stream(slot.arguments())
                        .noneMatch(argument -> graph.slots.get(argument).shape().sequence()));
  }

  private Stepper read(String suffix, Dataflow graph) {
    Map<String, Symbol> arguments = new HashMap<>(Map.of("x", graph.source(input)));
    List<String> resultNames = new ArrayList<>(List.of("y"));
    state.forEach(
        (key, shape) -> {
          arguments.put("state." + key, graph.source(shape));
          resultNames.add("next." + key);
        });
    List<Symbol> sources = outer.stream().map(graph::source).toList();
    for (int index = 0; index < sources.size(); index++) {
      Symbol source = sources.get(index);
      arguments.put("outer." + index, source.shape().sequence() ? graph.packed(source) : source);
    }
    List<Symbol> results = Nested.lower(scan, suffix, arguments, resultNames, graph);
    scan.require(
        results.stream().noneMatch(result -> result.shape().sequence()) && !makesTime(graph),
        "makes a sequence inside a step");
    int position = 1;
    for (Shape entry : state.values()) {
      scan.require(
          results.get(position++).shape().dims().equals(entry.dims()),
          "changes the shape of its state");
    }
    output = results.get(0).shape();
    return new Stepper(graph, outer.size(), results.toArray(new Symbol[0]));
  }
}
