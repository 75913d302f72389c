package dflow.internal.stream;

import dflow.Outcome;
import dflow.Outcome.Status;
import java.util.Map;

/** The outcomes of events that are not stepped. */
public final class Outcomes {
  public static final Outcome LATE = skipped(Status.LATE, null);
  public static final Outcome REPEATED = skipped(Status.REPEATED, null);
  public static final Outcome UNPLACED = rejected("The key or the time is null.");
  public static final Outcome FROM_THE_FUTURE =
      rejected("The time is more than a day ahead of the clock.");

  private Outcomes() {}

  /** One with a reason of its own. */
  public static Outcome rejected(String reason) {
    return skipped(Status.REJECTED, reason);
  }

  private static Outcome skipped(Status status, String reason) {
    return new Outcome(status, reason, Map.of(), Map.of());
  }
}
