package dflow.internal.graph;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import dflow.internal.backend.Tensor;
import dflow.internal.table.Interpreter;
import dflow.internal.table.Table;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** One row of the table of node kinds, with what its family adds. */
record Kind(JsonObject own, JsonObject family) {
  static Kind of(Node node) {
    JsonObject row = Table.part("kinds").getAsJsonObject(node.kind());
    node.require(row != null, "is of the unknown kind '" + node.kind() + "'. Upgrade dflow");
    JsonElement family = row.get("family");
    return new Kind(
        row,
        family == null
            ? new JsonObject()
            : Table.part("families").getAsJsonObject(family.getAsString()));
  }

  /** The type of each option, or with "added", the defaults of those that may be left out. */
  Map<String, JsonElement> entries(String key) {
    Map<String, JsonElement> entries = new LinkedHashMap<>();
    for (JsonObject row : List.of(family, own)) {
      if (row.has(key)) {
        entries.putAll(row.getAsJsonObject(key).asMap());
      }
    }
    return entries;
  }

  boolean is(String flag) {
    return get(flag) != null && get(flag).getAsBoolean();
  }

  /** Refuses options that are each in range, but do not go together. */
  void checkLimits(Node node) {
    String fault = firstFault(both("limits"), names(node, List.of(), null));
    node.require(fault == null, "has wrong options: " + fault);
  }

  /** Refuses inputs that do not fit. */
  void checkInputs(Node node, List<Shape> inputs) {
    JsonArray range = get("inputs").getAsJsonArray();
    node.require(
        inputs.size() >= range.get(0).getAsInt()
            && (range.get(1).isJsonNull() || inputs.size() <= range.get(1).getAsInt()),
        "has the wrong number of inputs");
    for (Shape input : inputs.subList(is("passes_ids") ? 1 : 0, inputs.size())) {
      node.require(input.ids() == is("takes_ids"), "confuses ids and numbers");
    }
    if (get("takes") != null) {
      String takes = get("takes").getAsString();
      node.require(inputs.get(0).sequence() == takes.equals("sequence"), "needs a " + takes);
    }
    String fault = firstFault(both("needs"), names(node, inputs, null));
    node.require(fault == null, fault);
  }

  /** The result's shape, for inputs that fit. {@code step} is the shape of a scan's y. */
  Shape shape(Node node, List<Shape> inputs, Shape step) {
    List<Integer> dims = new ArrayList<>();
    double size = 1;
    for (double extent : names(node, inputs, step).numbers(get("shape").getAsString())) {
      dims.add((int) extent);
      size *= extent;
    }
    node.require(
        !dims.isEmpty() && dims.size() <= Options.MAX_AXES && size <= Tensor.MAX_SIZE + 1,
        "has a shape past the limit of 16 axes and 500,000,000 values");
    Shape.Level level = is("per_row") ? Shape.Level.VECTOR : Shape.Level.FIXED;
    for (Shape input : inputs.subList(0, inStep(node, inputs))) {
      level = level.with(input.level());
    }
    if (get("gives") != null) {
      level = Shape.Level.valueOf(get("gives").getAsString().toUpperCase(Locale.ROOT));
    }
    return new Shape(level, is("gives_ids"), List.copyOf(dims), new BitSet());
  }

  /** Why such a node cannot take a sequence a piece at a time, or null if it can. */
  String needsWhole(Node node, List<Shape> inputs) {
    return get("causal") instanceof JsonArray rules
        ? firstFault(rules.asList(), names(node, inputs, null))
        : null;
  }

  /** How many inputs advance with the result. The node reads the others whole. */
  int inStep(Node node, List<Shape> inputs) {
    return get("in_step") instanceof JsonArray rule
        ? names(node, inputs, null).count(rule.get(0).getAsString())
        : inputs.size();
  }

  /** Why it cannot stream if one of those others is a sequence, or null if none is. */
  String readsWhole(Node node, List<Shape> inputs) {
    boolean reads = inputs.stream().skip(inStep(node, inputs)).anyMatch(Shape::sequence);
    return reads ? get("in_step").getAsJsonArray().get(1).getAsString() : null;
  }

  private JsonElement get(String key) {
    return own.has(key) ? own.get(key) : family.get(key);
  }

  private List<JsonElement> both(String key) {
    List<JsonElement> rules = new ArrayList<>();
    for (JsonObject row : List.of(family, own)) {
      if (row.has(key)) {
        rules.addAll(row.getAsJsonArray(key).asList());
      }
    }
    return rules;
  }

  private static String firstFault(List<JsonElement> rules, Interpreter interpreter) {
    for (JsonElement rule : rules) {
      if (!interpreter.holds(rule.getAsJsonArray().get(0).getAsString())) {
        String message = interpreter.fill(rule.getAsJsonArray().get(1).getAsString());
        return message.replaceFirst("\\.$", "");
      }
    }
    return null;
  }

  private static Interpreter names(Node node, List<Shape> inputs, Shape step) {
    Map<String, Object> names = new HashMap<>(node.options().asMap());
    List<List<Integer>> dims = new ArrayList<>();
    List<String> levels = new ArrayList<>();
    for (Shape input : inputs) {
      names.putIfAbsent(dims.isEmpty() ? "x" : dims.size() == 1 ? "y" : "z", input.dims());
      dims.add(input.dims());
      levels.add(input.level().name().toLowerCase(Locale.ROOT));
    }
    names.put("xs", dims);
    names.put("levels", levels);
    names.put("shapes", dims);
    names.put("step", step == null ? null : step.dims());
    return new Interpreter(names);
  }
}
