package dflow.internal.graph;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import dflow.FormatException;
import dflow.internal.file.Json;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * What a stored blueprint must be before it is lowered, which checks the shapes. The two together
 * refuse what Python's reader does.
 */
public final class Grammar {
  private static final int MAX_NODES = 50_000;
  private static final int MAX_STACKED = 10_000;
  private static final int MAX_DEPTH = 4;
  private static final int MAX_NAME = 1000;
  private static final Set<String> KEYS = Set.of("name", "kind", "inputs", "options", "shares");

  /** So far, with those in steps: the nodes, and the layers of recurrent stacks. */
  private int count;

  private int stacked;

  private Grammar() {}

  /** Throws a {@link FormatException} for text that is no blueprint. */
  public static void check(String blueprint) {
    require(blueprint != null, "it is missing");
    try {
      new Grammar().graph(Json.parse(blueprint), 0);
    } catch (JsonParseException error) {
      throw new FormatException("The blueprint is not valid JSON.");
    }
  }

  /** Not empty, and as Python's {@code isprintable} but for characters that Unicode may yet add. */
  public static boolean isPrintable(String name) {
    return !name.isEmpty() && name.codePoints().allMatch(Grammar::isPrintable);
  }

  private static boolean isPrintable(int character) {
    return switch (Character.getType(character)) {
      case Character.CONTROL, Character.FORMAT, Character.SURROGATE, Character.PRIVATE_USE -> false;
      case Character.LINE_SEPARATOR, Character.PARAGRAPH_SEPARATOR -> false;
      case Character.SPACE_SEPARATOR -> character == ' ';
      default -> true;
    };
  }

  private void graph(JsonElement json, int depth) {
    require(
        json instanceof JsonObject graph
            && graph.size() == 1
            && Json.isList(graph.get("nodes"), Grammar::isNode),
        "it must list nodes, each with a printable name, a kind, inputs and options");
    List<JsonElement> entries = json.getAsJsonObject().getAsJsonArray("nodes").asList();
    count += entries.size();
    require(
        !entries.isEmpty() && count <= MAX_NODES,
        "it has " + count + " layers, and the limit is 50,000");
    Map<String, Node> nodes = new LinkedHashMap<>();
    Set<String> read = new HashSet<>();
    for (JsonElement entry : entries) {
      Node node = Node.parse(entry.getAsJsonObject());
      node.require(nodes.keySet().containsAll(node.inputs()), "reads a layer that is not there");
      node.require(nodes.put(node.name(), node) == null, "appears twice");
      node.require(depth < MAX_DEPTH || !node.has("step"), "is nested too deeply");
      node.require(!node.kind().equals("outputs") || nodes.size() == entries.size(), "is not last");
      read.addAll(node.inputs());
      node(node, depth);
    }
    require(read.size() == nodes.size() - 1, "some layers lead to no output");
    for (Node node : nodes.values()) {
      Node owner = nodes.get(node.owner());
      boolean clashes = owner != null && (!owner.owner().equals(owner.name()) || !canShare(owner));
      node.require(
          node.owner().equals(node.name()) || canShare(node) && !clashes,
          "cannot share those parameters");
    }
  }

  private void node(Node node, int depth) {
    Options.check(node);
    stacked += node.has("layers") ? node.count("layers") : 0;
    require(stacked <= MAX_STACKED, "its recurrent stacks have over 10,000 layers");
    if (node.kind().equals("outputs")) {
      node.require(
          node.texts("names").stream().allMatch(Grammar::isPrintable), "has an unprintable key");
    } else if (node.has("step")) {
      graph(node.get("step"), depth + 1);
    }
  }

  private static boolean canShare(Node node) {
    return Kind.of(node).is("shares");
  }

  private static boolean isNode(JsonElement json) {
    return json instanceof JsonObject node
        && KEYS.containsAll(node.keySet())
        && isName(node.get("name"))
        && (!node.has("shares") || isName(node.get("shares")))
        && Json.isText(node.get("kind"))
        && Json.isList(node.get("inputs"), Json::isText)
        && node.get("options") instanceof JsonObject;
  }

  private static boolean isName(JsonElement json) {
    return Json.isText(json)
        && json.getAsString().codePoints().count() <= MAX_NAME
        && isPrintable(json.getAsString());
  }

  private static void require(boolean condition, String fault) {
    if (!condition) {
      throw new FormatException("The blueprint is not valid: " + fault + ".");
    }
  }
}
