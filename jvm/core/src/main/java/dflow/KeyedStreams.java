package dflow;

import static dflow.internal.Arguments.given;

import dflow.internal.file.Storage;
import dflow.internal.stream.Store;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Path;
import java.time.InstantSource;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * One stream for each key, with their states on the heap. Make one with {@link
 * Network#keyedStreams}.
 *
 * <p>Every method is atomic, and threads that share a store take turns. A key that is new, or that
 * was dropped, starts from the initial state. Past the capacity, the keys that have been idle
 * longest are dropped.
 */
public final class KeyedStreams {
  /**
   * The size of the store, and what has happened since it was made.
   *
   * @param keys how many it holds now
   * @param events how many were stepped
   * @param rejected calls that were refused for a bad event, and events that {@link #stepEach} left
   *     out
   * @param evicted keys dropped for want of room
   * @param expired keys dropped for being idle
   * @param reset keys dropped on request
   */
  public record Counters(
      long keys, long events, long rejected, long evicted, long expired, long reset) {}

  private final Store store;
  private final InstantSource clock;

  /** It changes together with the store's runner, under the store's lock. */
  private Network network;

  KeyedStreams(Network network, Store store, InstantSource clock) {
    this.network = network;
    this.store = store;
    this.clock = clock;
  }

  /** One event, for a model with one input of numbers and one output. */
  public float[] step(String key, float[] event) {
    return step(List.of(given("key", key)), Batch.vectors(given("event", event))).numbers;
  }

  /** {@link #step(List, Map)} for a model with one input and one output. */
  public Batch step(List<String> keys, Batch events) {
    synchronized (store) {
      Named.lone("outputs", network.model().outputs(), events); // Before any state changes.
      return Named.only("outputs", step(keys, network.lone(events)));
    }
  }

  /**
   * Steps one event for each of the keys, and gives a row of each output for each event. A key may
   * come many times, and its events count in the order given.
   *
   * @throws BadEventException if an event does not fit or makes its state overflow. The whole call
   *     is then void, and every key's state stays as it was.
   */
  public Map<String, Batch> step(List<String> keys, Map<String, Batch> events) {
    synchronized (store) {
      Feeder feeder = network.model().feeder;
      return network.batches(
          store.step(given("keys", keys), () -> feeder.oneStep(events), clock.millis()), null);
    }
  }

  /**
   * As {@link #step(List, Map)}, except that a bad event is only left out: its outcome has the
   * reason, and the rest are stepped.
   */
  public List<Outcome> stepEach(List<String> keys, List<Event> events) {
    synchronized (store) {
      return store.stepEach(
          given("keys", keys), given("events", events), network.stepper(), clock.millis());
    }
  }

  /**
   * Runs another network from the next call on. The old one may then be closed.
   *
   * @param otherModel what becomes of the keys' states, unless the model is the same
   * @return false if the store was emptied
   * @throws OtherModelException if the states are refused, and then nothing changes
   */
  public boolean swap(Network next, OtherModel otherModel) {
    given("network", next).model().checkStreamable();
    synchronized (store) {
      boolean kept = store.swap(next.runner, otherModel);
      network = next;
      return kept;
    }
  }

  /** A key's state, as a batch of one row, if the store holds the key. */
  public Optional<State> state(String key) {
    synchronized (store) {
      return Optional.ofNullable(store.get(key, clock.millis()))
          .map(values -> new State(network.model().layout, 1, values));
    }
  }

  /** Sets a key's state, from a batch of one row that this model made. */
  public void put(String key, State state) {
    synchronized (store) {
      store.put(key, given("state", state).valuesFor(network.model().layout, 1), clock.millis());
    }
  }

  /** Forgets a key, and says whether the store held it. */
  public boolean reset(String key) {
    return store.reset(key, clock.millis());
  }

  /** Forgets every key. */
  public void resetAll() {
    store.resetAll(clock.millis());
  }

  /** The counters now. */
  public Counters counters() {
    return store.counters(clock.millis());
  }

  /**
   * Writes every key's state and last use, as of one moment. An old file is replaced atomically.
   */
  public void snapshot(Path path) {
    Storage.write(path, store::write);
  }

  /** Writes a snapshot to a stream, and leaves the stream open. */
  public void snapshot(OutputStream stream) {
    Storage.write("the snapshot", stream, store::write);
  }

  /**
   * Replaces every key by a snapshot's. If that fails, nothing changes. If the heap has no room for
   * both, the old keys wait in a temporary file meanwhile.
   *
   * @return false if another model made the snapshot, and the store was emptied instead
   * @throws FormatException if the snapshot is damaged, or newer than this library
   */
  public boolean restore(Path path, OtherModel otherModel) {
    return Storage.read(path, stream -> store.read(stream, otherModel));
  }

  /** {@link #restore(Path, OtherModel)} from a stream, which is read to its end and left open. */
  public boolean restore(InputStream stream, OtherModel otherModel) {
    return Storage.read("the snapshot", stream, source -> store.read(source, otherModel));
  }
}
