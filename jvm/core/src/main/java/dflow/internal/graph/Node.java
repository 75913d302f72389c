package dflow.internal.graph;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import dflow.FormatException;
import java.util.List;
import java.util.Locale;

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
  static Node parse(JsonObject json) {
    String name = json.get("name").getAsString();
    return new Node(
        name,
        json.get("kind").getAsString(),
        strings(json.get("inputs")),
        json.has("shares") ? json.get("shares").getAsString() : name,
        "",
        json.getAsJsonObject("options"));
  }

  /** This node of a step, as part of one direction of a scan. */
  Node within(Node scan, String direction) {
    String inner = scan.name + "." + name + direction;
    return new Node(inner, kind, inputs, scan.owner + "." + owner, direction, options);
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

  /** A whole number, at least 1. */
  int count(String option) {
    int value = get(option).getAsInt();
    require(value > 0, "has " + option + "=" + value);
    return value;
  }

  float number(String option) {
    return get(option).getAsFloat();
  }

  /** A number from 0 up to, but not including, 1. */
  float rate(String option) {
    float value = number(option);
    require(value >= 0 && value < 1, "has " + option + "=" + value);
    return value;
  }

  float[] numbers(String option) {
    List<JsonElement> items = get(option).getAsJsonArray().asList();
    float[] values = new float[items.size()];
    for (int index = 0; index < values.length; index++) {
      values[index] = items.get(index).getAsFloat();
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
      throw new FormatException("The blueprint is not valid: layer '" + name + "' " + fault + ".");
    }
  }
}
