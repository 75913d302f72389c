package dflow.internal.graph;

import com.google.gson.JsonElement;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** A user's own cell, whose step is a blueprint. */
final class Scan {
  private Scan() {}

  static Layer lower(Node node, List<Shape> inputs, Declarations declarations) {
    node.require(inputs.get(0).sequence(), "needs a sequence");
    Direction direction = node.choice("direction", Direction.class);
    Map<String, Integer> state = new TreeMap<>();
    node.get("state")
        .getAsJsonObject()
        .asMap()
        .forEach((key, width) -> state.put(key, width.getAsInt()));
    String encoder = node.get("initial").getAsBoolean() ? node.inputs().get(1) : null;
    List<Stack.Entry> entries = new ArrayList<>();
    state.forEach(
        (key, width) ->
            entries.add(declarations.entry(node, key, direction.reversed.size(), width, encoder)));
    declarations.checkEncoder(node, encoder);
    List<Shape> outer = inputs.subList(encoder == null ? 1 : 2, inputs.size());
    node.require(
        outer.stream().noneMatch(Shape::sequence), "takes a sequence from outside its step");
    List<Stepper> steppers = new ArrayList<>();
    for (String suffix : direction.suffixes()) {
      StepGraph graph = new StepGraph(inputs.get(0).width(), List.copyOf(state.values()), outer);
      steppers.add(read(node, suffix, List.copyOf(state.keySet()), graph, declarations));
    }
    Stack stack = new Stack(node.name(), direction, 0f, List.copyOf(steppers), entries);
    return new Layer(direction.shape(steppers.get(0).outputWidth()), stack);
  }

  private static Stepper read(
      Node scan, String suffix, List<String> keys, StepGraph graph, Declarations declarations) {
    Map<String, Integer> slots = new HashMap<>(Map.of("x", 0));
    keys.forEach(key -> slots.put("state." + key, slots.size()));
    for (int index = 0; index < graph.outers; index++) {
      slots.put("outer." + index, slots.size());
    }
    List<String> resultNames = new ArrayList<>(List.of("y"));
    keys.forEach(key -> resultNames.add("next." + key));
    int[] results = {};
    for (JsonElement json : scan.get("step").getAsJsonObject().getAsJsonArray("nodes")) {
      Node node = Node.parse(json.getAsJsonObject());
      scan.require(slots.keySet().containsAll(node.inputs()), "reads a layer that is not there");
      int[] arguments = node.inputs().stream().mapToInt(slots::get).toArray();
      if (node.kind().equals("outputs")) {
        results = node.texts("names").equals(resultNames) ? arguments : results;
      } else if (arguments.length > 0) {
        slots.put(node.name(), add(node.within(scan, suffix), arguments, graph, declarations));
      } else {
        Integer slot = slots.get(node.name());
        scan.require(
            slot != null && graph.shape(slot).width() == node.count("width"),
            "has a step that expects other inputs");
      }
    }
    scan.require(results.length == 1 + keys.size(), "has a step with other results than its state");
    for (int index = 0; index < results.length; index++) {
      Shape shape = graph.shape(results[index]);
      scan.require(!shape.ids(), "has a step that gives ids, not numbers");
      scan.require(
          index == 0 || shape.width() == graph.shape(index).width(),
          "changes the width of its state");
    }
    return new Stepper(graph, results);
  }

  private static int add(Node node, int[] arguments, StepGraph graph, Declarations declarations) {
    List<Shape> shapes = Arrays.stream(arguments).mapToObj(graph::shape).toList();
    List<Layer> layers = Lowering.lower(node, shapes, declarations);
    node.require(!layers.get(0).shape().sequence(), "makes a sequence inside a step");
    int slot = graph.add(layers.get(0), arguments);
    return layers.size() == 1 ? slot : graph.add(layers.get(1), slot);
  }
}
