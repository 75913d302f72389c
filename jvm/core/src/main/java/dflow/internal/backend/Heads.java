package dflow.internal.backend;

import java.util.List;

/**
 * What attention reads, and which queries see which keys.
 *
 * @param count the number of heads, which are adjacent runs of columns
 * @param window the most keys that a query sees
 * @param spans between them, they have every query once, in order
 * @param present a column with 0 for each key that no query sees, or null
 */
public record Heads(
    int count,
    int window,
    List<Span> spans,
    Tensor queries,
    Tensor keys,
    Tensor values,
    Tensor present) {
  /** A window that holds any number of keys. */
  public static final int UNBOUNDED = Integer.MAX_VALUE;

  /**
   * Some adjacent queries, and the adjacent keys that they may see. Spans may share keys only if no
   * gradient is wanted.
   *
   * @param lead the first query sees up to this key of the span, and each other query one more
   */
  public record Span(int query, int queries, int key, int keys, int lead) {}

  /** One head's columns of a query or a key. */
  public int depth() {
    return keys.width() / count;
  }

  /** One head's columns of a value. */
  public int width() {
    return values.width() / count;
  }
}
