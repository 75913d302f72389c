package dflow.internal.graph;

import com.google.gson.JsonElement;
import dflow.internal.graph.Shape.Level;
import java.util.ArrayList;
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
    outer = inputs.subList(scan.flag("initial") ? 2 : 1, inputs.size());
    scan.require(
        outer.stream().noneMatch(Shape::sequence), "takes a sequence from outside its step");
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
    List<Stack.Sweeper> steppers = new ArrayList<>();
    boolean chooses = false;
    for (String suffix : direction.suffixes()) {
      Dataflow step = new Dataflow(declarations);
      steppers.add(scan.read(suffix, step));
      chooses = !step.choices.isEmpty();
    }
    Shape shape = Kind.of(node).shape(node, shapes, scan.output);
    Stack stack = new Stack(node.name(), direction, 0f, steppers, entries, -1, 1);
    Symbol result = graph.add(shape, stack, inputs.toArray(new Symbol[0]));
    graph.choices.set(result.slot(), chooses);
    if (direction == Direction.BOTH && shape.leading() > 1) {
      // The stack puts one direction's whole array after the other's.
      Symbol sides = result.as(List.of(2, shape.leading(), scan.output.last()));
      result = Axes.transpose(graph, sides, List.of(1, 0, 2));
    }
    return result.as(direction.marked(shape));
  }

  private Stepper read(String suffix, Dataflow graph) {
    Map<String, Symbol> arguments = new HashMap<>(Map.of("x", graph.source(input)));
    List<String> resultNames = new ArrayList<>(List.of("y"));
    state.forEach(
        (key, shape) -> {
          arguments.put("state." + key, graph.source(shape));
          resultNames.add("next." + key);
        });
    for (int index = 0; index < outer.size(); index++) {
      arguments.put("outer." + index, graph.source(outer.get(index)));
    }
    Map<String, Symbol> symbols = new HashMap<>();
    List<Symbol> results = List.of();
    for (JsonElement json : scan.get("step").getAsJsonObject().getAsJsonArray("nodes")) {
      Node node = Node.parse(json.getAsJsonObject());
      List<Symbol> inputs = node.inputs().stream().map(symbols::get).toList();
      if (node.kind().equals("outputs")) {
        Kind.of(node).checkInputs(node, Lowering.shapes(inputs));
        results = node.texts("names").equals(resultNames) ? inputs : results;
      } else if (Inputs.isInput(node)) {
        Shape shape = Inputs.shape(node);
        Symbol argument = arguments.get(node.name());
        scan.require(
            node.kind().equals("vector")
                && argument != null
                && argument.shape().dims().equals(shape.dims()),
            "has a step that expects other inputs");
        symbols.put(node.name(), argument);
      } else {
        Symbol symbol = Lowering.lower(node.within(scan, suffix), inputs, graph);
        node.require(!symbol.shape().sequence(), "makes a sequence inside a step");
        symbols.put(node.name(), symbol);
      }
    }
    scan.require(!results.isEmpty(), "has a step with other results than its state");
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
