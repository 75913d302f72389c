package dflow;

import static dflow.internal.Arguments.given;

import dflow.internal.engine.Search;
import java.util.List;

/**
 * How {@link Network#generate} chooses each token, and when it stops. It is immutable. Every way of
 * choosing takes the most tokens to write for a row, from 1 to 100,000.
 */
public final class Decoding {
  /** The input to feed, or null for the only one that can be fed. */
  final String feedback;

  private final Search search;

  /** The end token, if it was given by name. */
  private final String end;

  private Decoding(Search search, String end, String feedback) {
    this.search = search;
    this.end = end;
    this.feedback = feedback;
  }

  /** Takes the likeliest token at each step. */
  public static Decoding greedy(int maxSteps) {
    return beam(maxSteps, 1);
  }

  /** Keeps the {@code width} likeliest paths, up to 10,000, and gives the best that ends. */
  public static Decoding beam(int maxSteps, int width) {
    return new Decoding(new Search(maxSteps, -1, width, 0, 0, 1, 0), null, null);
  }

  /** Draws each token from the softmax of the scores over the temperature. */
  public static Decoding sampled(int maxSteps, double temperature, long seed) {
    return new Decoding(
        new Search(maxSteps, -1, 1, 0, temperature, Integer.MAX_VALUE, seed), null, null);
  }

  /** Samples among only so many of the likeliest tokens. */
  public Decoding topK(int count) {
    if (search.temperature() == 0) {
      throw new DflowException("topK limits sampling. Start from Decoding.sampled.");
    }
    return with(search.lengthPenalty(), count);
  }

  /** Compares a search's paths by their score over their length to this power, from 0 to 10. */
  public Decoding lengthPenalty(double power) {
    if (search.temperature() != 0) {
      throw new DflowException("lengthPenalty belongs to a search. Start from Decoding.beam.");
    }
    return with(power, search.topK());
  }

  private Decoding with(double lengthPenalty, int topK) {
    Search changed =
        new Search(
            search.maxSteps(),
            search.end(),
            search.beam(),
            lengthPenalty,
            search.temperature(),
            topK,
            search.seed());
    return new Decoding(changed, end, feedback);
  }

  /** Stops each row at the token that has this label. */
  public Decoding end(String label) {
    return new Decoding(search, given("The end token", label), feedback);
  }

  /** Stops each row at the token that has this id. */
  public Decoding endId(int id) {
    Ranges.atLeastZero("The end token's id", id);
    return new Decoding(search.endingAt(id), null, feedback);
  }

  /** Names the input that gets each chosen token, for a model in which several could. */
  public Decoding feedback(String input) {
    return new Decoding(search, end, given("The input", input));
  }

  Search search(List<String> labels) {
    if (end != null && !labels.contains(end)) {
      throw new ShapeException("The end token '%s' is not among the output's labels.", end);
    }
    return end == null ? search : search.endingAt(labels.indexOf(end));
  }
}
