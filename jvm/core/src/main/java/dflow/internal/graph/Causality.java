package dflow.internal.graph;

import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Finds whether a blueprint can take its sequences in pieces, from what the table says of each
 * node.
 */
final class Causality {
  /** The vectors that depend on a sequence. */
  private final Set<String> summaries = new HashSet<>();

  private boolean hasSequence;
  private String obstacle;

  /** Takes the next node. */
  void add(Node node, List<Shape> inputs, Shape shape) {
    hasSequence |= inputs.isEmpty() && shape.sequence();
    boolean summarised = !Collections.disjoint(summaries, node.inputs());
    String reason =
        summarised && shape.sequence()
            ? "spreads a summary of the whole sequence over time"
            : Kind.of(node).needsWhole(node, inputs);
    if (obstacle == null && reason != null) {
      obstacle = "layer '" + node.name() + "' " + reason + ". Give it whole sequences.";
    }
    if (!shape.sequence() && (summarised || inputs.stream().anyMatch(Shape::sequence))) {
      summaries.add(node.name());
    }
  }

  String obstacle() {
    return hasSequence ? obstacle : "no input is a sequence.";
  }
}
