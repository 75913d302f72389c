package dflow.internal.stream;

import dflow.DflowException;
import java.io.Serializable;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * What the times of events mean.
 *
 * @param unit that of timestamps, or null if the times have nothing to do with the clock
 * @param expiry the longest gap that a state survives, or {@link #NEVER}
 */
public record Timing(TimeUnit unit, long expiry) implements Serializable {
  public static final long NEVER = Long.MAX_VALUE;

  /** Times that only put events in order. */
  public static final Timing ORDINAL = new Timing(null, NEVER);

  /** Timestamps. A null expiry means never. */
  public static Timing of(TimeUnit unit, Duration expiry) {
    if (expiry != null && unit.convert(expiry) < 1) {
      throw new DflowException("An expiry must be above 0, got " + expiry + ".");
    }
    return new Timing(unit, expiry == null ? NEVER : unit.convert(expiry));
  }

  /** Whether a key that was last stepped at {@code last} has expired by {@code now}. */
  public boolean expired(long last, long now) {
    return expiry != NEVER && now > last && Long.compareUnsigned(now - last, expiry) > 0;
  }

  /**
   * Whether going from one time to another leaves the plausible times for the far future. A stream
   * that lies wholly in the future, such as a simulation, never does.
   */
  public boolean leaps(long from, long to) {
    if (unit == null || to <= from) {
      return false;
    }
    long tomorrow = System.currentTimeMillis() + TimeUnit.DAYS.toMillis(1);
    long horizon = unit.convert(tomorrow, TimeUnit.MILLISECONDS);
    return from <= horizon && horizon < to;
  }
}
