package dflow.internal.engine;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import dflow.FormatException;
import dflow.internal.file.Json;
import dflow.internal.graph.Program;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * What a model's schema says of its training. Parameters go by position.
 *
 * @param groups the parameters that are trained, with those that are tied in one group
 * @param padding by parameter, a row that gets no gradient
 */
public record Restraints(List<List<Integer>> groups, Map<Integer, Integer> padding) {
  /** From a schema's JSON. */
  public static Restraints of(String schema, List<Program.Parameter> parameters) {
    try {
      return read(Json.parse(schema).getAsJsonObject(), parameters);
    } catch (RuntimeException error) {
      throw new FormatException(
          "Its schema's frozen, tied or padding does not fit its parameters.");
    }
  }

  private static Restraints read(JsonObject schema, List<Program.Parameter> parameters) {
    Map<String, Integer> free = new HashMap<>();
    parameters.forEach(each -> free.put(each.name(), free.size()));
    Map<Integer, Integer> padding = new HashMap<>();
    JsonObject rows = schema.has("padding") ? schema.getAsJsonObject("padding") : new JsonObject();
    for (String name : rows.keySet()) {
      int count = parameters.get(free.get(name)).shape().get(0);
      padding.put(free.get(name), Objects.checkIndex(rows.get(name).getAsInt(), count));
    }
    List<List<Integer>> groups = new ArrayList<>();
    List<Integer> frozen = new ArrayList<>();
    list(schema, "frozen")
        .forEach(name -> frozen.add(Objects.requireNonNull(free.get(name.getAsString()))));
    for (JsonElement tie : list(schema, "tied")) {
      List<Integer> group = new ArrayList<>();
      tie.getAsJsonArray().forEach(name -> group.add(free.remove(name.getAsString())));
      if (group.stream().map(at -> parameters.get(at).shape()).distinct().count() != 1) {
        throw new IllegalArgumentException();
      }
      groups.add(group);
    }
    free.values().forEach(position -> groups.add(List.of(position)));
    groups.removeIf(group -> !Collections.disjoint(group, frozen));
    groups.sort(Comparator.comparing(group -> group.get(0)));
    return new Restraints(groups, padding);
  }

  private static List<JsonElement> list(JsonObject schema, String key) {
    return schema.has(key) ? schema.getAsJsonArray(key).asList() : List.of();
  }
}
