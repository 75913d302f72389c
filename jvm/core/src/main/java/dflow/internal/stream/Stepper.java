package dflow.internal.stream;

import dflow.Event;
import dflow.Outcome;

/** Steps events of different streams as one batch, and judges each by itself. */
public interface Stepper {
  /** The layout of one stream's state. */
  StateLayout layout();

  /**
   * Gives each event's outcome, which is OK or REJECTED.
   *
   * @param states for each event, its stream's or null. That of an event which is OK is replaced by
   *     a new array, and no array is changed.
   */
  Outcome[] step(Event[] events, float[][] states);
}
