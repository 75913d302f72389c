package dflow;

import java.io.Serializable;

/**
 * An input or an output of a model.
 *
 * @param sequence whether each row has steps
 * @param width the number of values in a row or step, with any inner axes flattened, or, for ids
 *     and strings, of different ids
 */
public record Port(String name, boolean sequence, Items items, int width) implements Serializable {
  /** What a row, or a step of it, holds. Outputs always hold numbers. */
  public enum Items {
    /** A vector of floats. */
    NUMBERS,
    /** One id, from 0. */
    IDS,
    /** One string. */
    STRINGS
  }

  /** This port as a stream sees it, with no time axis. */
  public Port oneStep() {
    return new Port(name, false, items, width);
  }
}
