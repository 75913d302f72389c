package dflow;

import static dflow.internal.Arguments.given;

import java.util.LinkedHashMap;
import java.util.Map;

/** One time step of one stream. It is immutable, and is checked when a model steps it. */
public final class Event {
  /** A float[], an Integer or a String; or, for several inputs, a map of those by name. */
  final Object content;

  private Event(Object content) {
    this.content = content;
  }

  /**
   * For a {@code sequence} or a {@code vector} input. Several axes lie flat, in row-major order.
   */
  public static Event vector(float... values) {
    return new Event(values == null ? null : values.clone());
  }

  /** For a {@code tokens} or a {@code category} input whose vocabulary is a count. */
  public static Event category(int id) {
    return new Event(id);
  }

  /** For a {@code tokens} or a {@code category} input whose vocabulary is a list of strings. */
  public static Event category(String word) {
    return new Event(word);
  }

  /** For a model with several inputs: a vector or a category for each, by name. */
  public static Event of(Map<String, Event> inputs) {
    Map<String, Object> parts = new LinkedHashMap<>();
    given("inputs", inputs)
        .forEach((name, part) -> parts.put(name, part == null ? null : part.content));
    return new Event(parts);
  }
}
