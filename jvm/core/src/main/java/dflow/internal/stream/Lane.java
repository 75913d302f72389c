package dflow.internal.stream;

import dflow.Outcome;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/** One key during one batch: where its stream stands, and the events that it is to step. */
public final class Lane<T> {
  /** One of an engine's records, with its time and, once it has been judged, its outcome. */
  public static final class Entry<T> {
    public final long time;
    public final T value;
    public Outcome outcome;

    /** One that is yet to be judged. */
    public Entry(long time, T value) {
      this.time = time;
      this.value = value;
    }
  }

  /** In the order in which they are stepped. */
  public final List<Entry<T>> events = new ArrayList<>(2);

  /** Null for the initial state. */
  float[] state;

  Long last;
  boolean changed;

  /** The position of the first event that is not yet judged. */
  int next;

  Lane(float[] state, Long last) {
    this.state = state;
    this.last = last;
  }

  /** The time of the last event that was stepped, or null. */
  public Long last() {
    return last;
  }

  /** Whether there is anything new to store. */
  public boolean changed() {
    return changed;
  }

  /** Puts the events in the order of their times. Those of one time stay in their order. */
  public void sort() {
    events.sort(Comparator.comparingLong(event -> event.time));
  }

  /** Sorts the events, and takes out those that must wait for a later watermark. */
  public List<Entry<T>> holdBack(long watermark) {
    sort();
    int ready = events.size();
    while (ready > 0 && events.get(ready - 1).time > watermark) {
      ready--;
    }
    List<Entry<T>> tail = events.subList(ready, events.size());
    List<Entry<T>> waiting = List.copyOf(tail);
    tail.clear();
    return waiting;
  }
}
