package dflow.internal.graph;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import dflow.internal.backend.Tensor;
import dflow.internal.file.Json;
import dflow.internal.table.Table;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/** The types of option that the table of node kinds names. */
final class Options {
  static final int MAX_AXES = 16;

  private Options() {}

  /** Refuses an unknown kind, and an option that is missing, unknown or out of range. */
  static void check(Node node) {
    Kind kind = Kind.of(node);
    Map<String, JsonElement> types = kind.entries("options");
    types.forEach(
        (name, type) -> {
          node.require(node.options().has(name), "has no option '" + name + "'");
          node.require(
              is(type.getAsString(), node.options().get(name)),
              "has a '" + name + "' of the wrong type or range");
        });
    node.require(types.size() == node.options().size(), "has an unknown option");
    kind.checkLimits(node);
  }

  private static boolean is(String type, JsonElement json) {
    if (type.endsWith("?")) {
      return json.isJsonNull() || is(type.substring(0, type.length() - 1), json);
    }
    return switch (type) {
      case "count" -> Json.isWhole(json, 1, Tensor.MAX_SIZE);
      case "position" -> Json.isWhole(json, 0, Tensor.MAX_SIZE);
      case "number" -> Json.isNumber(json) && Math.abs(json.getAsDouble()) < 3e38;
      case "nonnegative" -> is("number", json) && json.getAsDouble() >= 0;
      case "positive" -> is("number", json) && (float) json.getAsDouble() > 0;
      case "fraction" -> is("nonnegative", json) && (float) json.getAsDouble() < 1;
      case "flag" -> json instanceof JsonPrimitive value && value.isBoolean();
      case "sizes" -> isList(json, "count", 0) && json.getAsJsonArray().size() <= MAX_AXES;
      case "positions" -> isList(json, "position", 1);
      case "finite" -> Json.isNumber(json) && Float.isFinite((float) json.getAsDouble());
      case "float" ->
          is("finite", json)
              || Json.isText(json) && Node.NOT_FINITE.containsKey(json.getAsString());
      case "numbers" -> isList(json, "finite", 1);
      case "floats" -> isList(json, "float", 1);
      case "strings" -> isDistinctTexts(json);
      case "vocabulary" -> is("count", json) || isDistinctTexts(json);
      case "state" -> isState(json);
      case "blueprint" -> json.isJsonObject();
      case "function" -> Json.isText(json) && Table.part("functions").has(json.getAsString());
      default -> Table.part("choices").getAsJsonArray(type).contains(json);
    };
  }

  private static boolean isList(JsonElement json, String type, int least) {
    return Json.isList(json, item -> is(type, item)) && json.getAsJsonArray().size() >= least;
  }

  private static boolean isDistinctTexts(JsonElement json) {
    Set<String> texts = new HashSet<>();
    return Json.isList(json, item -> Json.isText(item) && texts.add(item.getAsString()))
        && !texts.isEmpty();
  }

  private static boolean isState(JsonElement json) {
    return json instanceof JsonObject state
        && !state.isEmpty()
        && Json.isObject(
            state, size -> is("count", size) || is("sizes", size) && isList(size, "count", 1))
        && state.keySet().stream().allMatch(key -> key.matches("[A-Za-z_]\\w*"));
  }
}
