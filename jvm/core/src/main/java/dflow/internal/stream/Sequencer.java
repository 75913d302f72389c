package dflow.internal.stream;

import dflow.BadEventException;
import dflow.Event;
import dflow.Network;
import dflow.OtherModel;
import dflow.Outcome;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.function.Function;

/**
 * The rules for late, repeated and bad events, expiry and another model's state, which Spark, Flink
 * and Kafka Streams share. It steps many keys at once: round {@code n} has each one's event number
 * {@code n}.
 */
public final class Sequencer {
  private final Stepper stepper;
  private final Timing timing;
  private final StateBytes states;

  /** For a network that can stream. */
  public Sequencer(Network network, Timing timing, OtherModel otherModel) {
    this(Insides.stepper(network), timing, otherModel);
  }

  Sequencer(Stepper stepper, Timing timing, OtherModel otherModel) {
    this.stepper = stepper;
    this.timing = timing;
    states = new StateBytes(stepper.layout(), otherModel);
  }

  /** Goes on from a state's byte form and its time, which are both null for a new key. */
  public <T> Lane<T> resume(byte[] state, Long last) {
    return new Lane<>(state == null ? null : states.read(state, 0), last);
  }

  /** The byte form of the state of a lane that has stepped an event. */
  public byte[] state(Lane<?> lane) {
    return states.write(lane.state, 0);
  }

  /** Goes on from what {@link #progress} gave, or from the start for null. */
  public <T> Lane<T> resume(byte[] progress) {
    return progress == null
        ? new Lane<>(null, null)
        : new Lane<>(states.read(progress, Long.BYTES), last(progress));
  }

  /** The time of the last event, and then the state's byte form. */
  public byte[] progress(Lane<?> lane) {
    byte[] bytes = states.write(lane.state, Long.BYTES);
    ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).putLong(lane.last);
    return bytes;
  }

  /** The time in what {@link #progress} gave. */
  public static long last(byte[] progress) {
    return ByteBuffer.wrap(progress).order(ByteOrder.LITTLE_ENDIAN).getLong();
  }

  /**
   * Gives every event of the lanes its outcome.
   *
   * @param reader it may reject an event by throwing a {@link BadEventException}
   */
  public <T> void run(Collection<Lane<T>> lanes, Function<T, Event> reader) {
    List<Lane<T>> busy = new ArrayList<>(lanes);
    while (true) {
      List<Lane<T>> stepping = new ArrayList<>(busy.size());
      List<Event> events = new ArrayList<>(busy.size());
      for (Lane<T> lane : busy) {
        if (takeNext(lane, reader, events)) {
          stepping.add(lane);
        }
      }
      if (stepping.isEmpty()) {
        return;
      }
      step(stepping, events.toArray(new Event[0]));
      busy = stepping;
    }
  }

  /** Judges a lane's events until one may be stepped, and says whether it found one. */
  private <T> boolean takeNext(Lane<T> lane, Function<T, Event> reader, List<Event> taken) {
    for (; lane.next < lane.events.size(); lane.next++) {
      Lane.Entry<T> entry = lane.events.get(lane.next);
      entry.outcome = lane.last == null ? null : objection(lane.last, entry.time);
      if (entry.outcome == null) {
        try {
          taken.add(reader.apply(entry.value));
          return true;
        } catch (BadEventException error) {
          entry.outcome = Outcomes.rejected(error.getMessage());
        }
      }
    }
    return false;
  }

  private Outcome objection(long last, long time) {
    if (time > last) {
      return timing.leaps(last, time) ? Outcomes.FROM_THE_FUTURE : null;
    }
    // A key whose first event had a wrong date must not stay silent.
    return time == last ? Outcomes.REPEATED : timing.leaps(time, last) ? null : Outcomes.LATE;
  }

  private <T> void step(List<Lane<T>> lanes, Event[] events) {
    float[][] next = new float[events.length][];
    for (int row = 0; row < next.length; row++) {
      Lane<T> lane = lanes.get(row);
      long time = lane.events.get(lane.next).time;
      next[row] = lane.last != null && timing.expired(lane.last, time) ? null : lane.state;
    }
    Outcome[] outcomes = stepper.step(events, next);
    for (int row = 0; row < next.length; row++) {
      Lane<T> lane = lanes.get(row);
      Lane.Entry<T> entry = lane.events.get(lane.next++);
      entry.outcome = outcomes[row];
      if (entry.outcome.ok()) {
        lane.state = next[row];
        lane.last = entry.time;
        lane.changed = true;
      }
    }
  }
}
