package dflow.internal.graph;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Finds whether a blueprint can take its sequences in pieces, from what the table says of each
 * node.
 */
final class Causality {
  private static final String SPREADS = "spreads a summary of the whole sequence over time";

  /**
   * A node.
   *
   * @param inStep the inputs that advance with it
   * @param whole the other inputs
   * @param reason why it cannot go on from its own earlier outputs, or null
   */
  private record Entry(String name, List<String> inStep, List<String> whole, String reason) {}

  private final List<Entry> entries = new ArrayList<>();
  private final Set<String> sequences = new HashSet<>();

  private final Map<String, Integer> horizons = new HashMap<>();

  /** The vectors that depend on a sequence. */
  private final Set<String> summaries = new HashSet<>();

  private boolean hasSequence;
  private String obstacle;

  /** Takes the next node. */
  void add(Node node, List<Shape> inputs, Shape shape) {
    Kind kind = Kind.of(node);
    hasSequence |= inputs.isEmpty() && shape.sequence();
    boolean summarised = !Collections.disjoint(summaries, node.inputs());
    int inStep = kind.inStep(node, inputs);
    List<String> names = node.inputs();
    List<String> sources = names.subList(0, inStep).stream().filter(sequences::contains).toList();
    if (shape.sequence() && !names.isEmpty() && horizons.keySet().containsAll(sources)) {
      int steps = sources.isEmpty() ? node.count("steps") : horizons.get(sources.get(0));
      horizons.put(
          node.name(), node.kind().equals("conv1d") ? Convolution.length(node, steps) : steps);
    }
    String own = kind.needsWhole(node, inputs);
    String reason = own != null ? own : kind.readsWhole(node, inputs);
    if (horizons.containsKey(node.name()) || names.stream().noneMatch(this::isStreamed)) {
      // A decoder starts from a copy of its encoder's state, and reads none of its steps.
      boolean starts = node.has("initial") ? node.flag("initial") : node.has("layers");
      boolean reads = names.stream().skip(starts ? 2 : 1).anyMatch(this::isStreamed);
      reason = reads ? kind.readsWhole(node, inputs) : null;
    } else if (shape.sequence() && summarised) {
      reason = SPREADS;
    } else if (shape.sequence() && sources.stream().anyMatch(horizons::containsKey)) {
      reason = "joins the stream to a sequence that has its own time axis";
    }
    if (obstacle == null && reason != null) {
      obstacle = "layer '" + node.name() + "' " + reason + ". Give it whole sequences.";
    }
    if (shape.sequence()) {
      sequences.add(node.name());
    } else if (summarised || inputs.stream().anyMatch(Shape::sequence)) {
      summaries.add(node.name());
    }
    entries.add(
        new Entry(
            node.name(),
            names.subList(0, inStep),
            names.subList(inStep, names.size()),
            // Unlike a stream, decoding can keep every earlier key.
            node.kind().equals("attention") ? null : own));
  }

  private boolean isStreamed(String name) {
    return sequences.contains(name) && !horizons.containsKey(name);
  }

  /**
   * The length of a sequence that is made from vectors, and so anew for every event; or else -1.
   */
  int horizon(String name) {
    return horizons.getOrDefault(name, -1);
  }

  String obstacle() {
    return hasSequence ? obstacle : "no input is a sequence.";
  }

  /** Why one input cannot come a step at a time while the others are whole, or null if it can. */
  String obstacle(String input) {
    Set<String> growing = new HashSet<>(List.of(input));
    for (Entry entry : entries) {
      if (!Collections.disjoint(growing, entry.whole)) {
        return "layer '" + entry.name + "' reads all of it at once";
      } else if (Collections.disjoint(growing, entry.inStep)) {
        continue;
      }
      String reason = entry.reason;
      for (String source : entry.inStep) {
        if (sequences.contains(entry.name)
            && growing.contains(source) != sequences.contains(source)) {
          reason = growing.contains(source) ? SPREADS : "joins it to another sequence";
        }
      }
      if (reason != null) {
        return "layer '" + entry.name + "' " + reason;
      }
      growing.add(entry.name);
    }
    return null;
  }
}
