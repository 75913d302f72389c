package dflow.internal.graph;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import dflow.FormatException;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.UnaryOperator;

/**
 * One entry of a blueprint's JSON.
 *
 * @param owner the name that its parameters go under: its own, unless it shares another layer's
 * @param suffix what ends the names of its parameters
 */
record Node(
    String name,
    String kind,
    List<String> inputs,
    String owner,
    String suffix,
    JsonObject options) {
  /** JSON has no such numbers, so a constant spells them as text. */
  static final Map<String, Float> NOT_FINITE =
      Map.of("inf", Float.POSITIVE_INFINITY, "-inf", Float.NEGATIVE_INFINITY, "nan", Float.NaN);

  /** The node, with the options that were left out at their defaults. */
  static Node parse(JsonObject json) {
    String name = json.get("name").getAsString();
    Node node =
        new Node(
            name,
            json.get("kind").getAsString(),
            strings(json.get("inputs")),
            json.has("shares") ? json.get("shares").getAsString() : name,
            "",
            json.getAsJsonObject("options"));
    Kind.of(node).entries("added").forEach(node.options.asMap()::putIfAbsent);
    return node;
  }

  /** This node of a step, as part of another node, or of one direction of that. */
  Node within(Node outer, String direction) {
    UnaryOperator<String> inner = each -> outer.name + "." + each + direction;
    return new Node(
        inner.apply(name),
        kind,
        inputs.stream().map(inner).toList(),
        outer.owner + "." + owner,
        direction + outer.suffix,
        options);
  }

  private static List<String> strings(JsonElement array) {
    return array.getAsJsonArray().asList().stream().map(JsonElement::getAsString).toList();
  }

  /** Whether the option is there and not null. */
  boolean has(String option) {
    return options.has(option) && !options.get(option).isJsonNull();
  }

  JsonElement get(String option) {
    require(has(option), "has no option '" + option + "'");
    return options.get(option);
  }

  int count(String option) {
    return get(option).getAsInt();
  }

  List<Integer> counts(String option) {
    return counts(get(option));
  }

  /** A list of whole numbers, or one alone. */
  static List<Integer> counts(JsonElement json) {
    return json instanceof JsonArray items
        ? items.asList().stream().map(JsonElement::getAsInt).toList()
        : List.of(json.getAsInt());
  }

  boolean flag(String option) {
    return get(option).getAsBoolean();
  }

  float number(String option) {
    return get(option).getAsFloat();
  }

  float[] numbers(String option) {
    List<JsonElement> items = get(option).getAsJsonArray().asList();
    float[] values = new float[items.size()];
    for (int index = 0; index < values.length; index++) {
      Float special = NOT_FINITE.get(items.get(index).getAsString());
      values[index] = special != null ? special : items.get(index).getAsFloat();
    }
    return values;
  }

  String text(String option) {
    return get(option).getAsString();
  }

  List<String> texts(String option) {
    return strings(get(option));
  }

  <T extends Enum<T>> T choice(String option, Class<T> choices) {
    return Enum.valueOf(choices, text(option).toUpperCase(Locale.ROOT));
  }

  /** Refuses a blueprint that Python could not have made. */
  void require(boolean condition, String fault) {
    if (!condition) {
      throw invalid(fault);
    }
  }

  FormatException invalid(String fault) {
    return new FormatException("The blueprint is not valid: layer '" + name + "' " + fault + ".");
  }
}
