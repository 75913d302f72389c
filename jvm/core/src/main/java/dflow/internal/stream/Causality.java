package dflow.internal.stream;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Whether a blueprint can take its sequences in pieces. Python's need_causal has the same rule. */
public final class Causality {
  private Causality() {}

  /** Why a valid blueprint cannot, as the end of a sentence, or null if it can. */
  public static String obstacle(String blueprint) {
    List<JsonObject> nodes =
        JsonParser.parseString(blueprint)
            .getAsJsonObject()
            .getAsJsonArray("nodes")
            .asList()
            .stream()
            .map(JsonElement::getAsJsonObject)
            .toList();
    if (nodes.stream().noneMatch(Causality::isSequenceInput)) {
      return "no input is a sequence.";
    }
    Set<String> sequences = new HashSet<>();
    Set<String> summaries = new HashSet<>();
    for (JsonObject node : nodes) {
      String name = text(node, "name");
      String kind = text(node, "kind");
      List<String> inputs =
          node.getAsJsonArray("inputs").asList().stream().map(JsonElement::getAsString).toList();
      boolean readsSequence = !Collections.disjoint(sequences, inputs);
      boolean readsSummary = !Collections.disjoint(summaries, inputs);
      boolean sequence =
          switch (kind) {
            case "abbreviate", "pool", "outputs" -> false;
            case "repeat", "unflatten" -> true;
            default -> readsSequence || isSequenceInput(node);
          };
      String reason =
          readsSummary && sequence
              ? "spreads a summary of the whole sequence over time"
              : needsWhole(kind, node.getAsJsonObject("options"), inputs.size());
      if (reason != null) {
        return "layer '" + name + "' " + reason + ". Give it whole sequences.";
      }
      if (sequence) {
        sequences.add(name);
      } else if (readsSequence || readsSummary) {
        summaries.add(name);
      }
    }
    return null;
  }

  private static String needsWhole(String kind, JsonObject options, int inputs) {
    return switch (kind) {
      case "lstm", "gru", "rnn" -> recurrent(options, inputs > 1);
      case "scan" -> recurrent(options, options.get("initial").getAsBoolean());
      case "conv1d" -> convolution(options);
      case "pool" -> text(options, "kind").equals("last") ? null : "summarises the whole sequence";
      case "repeat", "unflatten" -> "makes its own time axis";
      case "reverse" -> "runs backward in time";
      default -> null;
    };
  }

  private static String recurrent(JsonObject options, boolean initial) {
    if (!text(options, "direction").equals("forward")) {
      return "runs backward in time";
    }
    return initial ? "starts from another layer's last state" : null;
  }

  private static String convolution(JsonObject options) {
    if (options.get("kernel").getAsInt() > 1 && !text(options, "padding").equals("causal")) {
      return "looks ahead in time";
    }
    return options.get("stride").getAsInt() > 1 ? "skips steps" : null;
  }

  private static boolean isSequenceInput(JsonObject node) {
    return Set.of("sequence", "tokens").contains(text(node, "kind"));
  }

  private static String text(JsonObject object, String key) {
    return object.get(key).getAsString();
  }
}
