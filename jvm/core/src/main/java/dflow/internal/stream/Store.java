package dflow.internal.stream;

import static dflow.internal.Arguments.given;

import dflow.BadEventException;
import dflow.DflowException;
import dflow.Event;
import dflow.KeyedStreams.Counters;
import dflow.OtherModel;
import dflow.Outcome;
import dflow.ShapeException;
import dflow.internal.file.Decoder;
import dflow.internal.file.Encoder;
import dflow.internal.file.Format;
import dflow.internal.file.Storage;
import dflow.internal.graph.Feed;
import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/**
 * The keyed streams of both languages; {@link dflow.KeyedStreams} says what each method does. The
 * caller brings the time, in milliseconds since 1970.
 */
public final class Store {
  /** The most values kept in spare arrays. */
  private static final int SPARE_VALUES = 1 << 21;

  private final int capacity;
  private final long expiry;

  /** Room for the states that a call starts from, in case it fails. A busy store allocates none. */
  private final List<float[]> spares = new ArrayList<>();

  private Runner runner;
  private long calls;
  private Slots slots = new Slots();
  private long events;
  private long rejected;
  private long evicted;
  private long expired;
  private long reset;

  /** An empty store, for a model that can stream. */
  public Store(Runner runner, int capacity, Duration expiry) {
    this.runner = runner;
    this.capacity = capacity;
    this.expiry = TimeUnit.MILLISECONDS.convert(expiry);
    if (capacity < 1) {
      throw new DflowException("capacity must be at least 1, got " + capacity + ".");
    }
    if (this.expiry < 1) {
      throw new DflowException("expiry must be at least 1 ms, got " + expiry + ".");
    }
  }

  /** Gives each output. The feed has one step for each key, and its supplier may refuse it. */
  public synchronized float[][] step(List<String> keys, Supplier<Feed> checked, long now) {
    trim(now);
    try {
      return step(keys.toArray(String[]::new), checked.get(), now);
    } catch (ShapeException error) {
      countRejected();
      throw error;
    }
  }

  private float[][] step(String[] keys, Feed feed, long now) {
    if (keys.length != feed.rows()) {
      throw new ShapeException("Each event needs a key, got %d for %d.", keys.length, feed.rows());
    }
    Slots.Slot[] owners = new Slots.Slot[keys.length];
    Map<String, Slots.Slot> fresh = new HashMap<>();
    int[] rounds = new int[keys.length];
    float[][] states = new float[keys.length][];
    float[][] backups = new float[keys.length][];
    calls++;
    for (int event = 0, backed = 0; event < keys.length; event++) {
      if (keys[event] == null) {
        throw new BadEventException("Each event needs a key, got null at row %d.", event);
      }
      Slots.Slot slot = slots.get(keys[event]);
      if (slot == null) {
        slot = fresh.computeIfAbsent(keys[event], key -> new Slots.Slot(key, runner.blankState(1)));
      } else if (slot.call != calls) {
        slot.call = calls;
        slot.events = 0;
        backups[event] = spare(backed++);
      }
      owners[event] = slot;
      rounds[event] = slot.events++;
      states[event] = slot.state;
    }
    float[][] outputs = Rounds.run(runner, feed, rounds, states, backups);
    for (int event = 0; event < keys.length; event++) {
      if (rounds[event] == owners[event].events - 1) {
        slots.use(owners[event], now);
      }
    }
    events += keys.length;
    trim(now);
    return outputs;
  }

  /** Steps the events that are good, and gives the outcome of each. */
  public synchronized List<Outcome> stepEach(
      List<String> keys, List<Event> given, Stepper stepper, long now) {
    if (keys.size() != given.size()) {
      throw new ShapeException("Each event needs a key, got %d for %d.", keys.size(), given.size());
    }
    trim(now);
    String[] names = keys.toArray(String[]::new);
    Map<String, Lane<Event>> lanes = new HashMap<>();
    List<Lane.Entry<Event>> entries = new ArrayList<>(names.length);
    for (Event event : given) {
      String key = names[entries.size()];
      Lane.Entry<Event> entry = new Lane.Entry<>(entries.size(), event);
      entries.add(entry);
      if (key == null) {
        entry.outcome = Outcomes.rejected("The key is null.");
      } else {
        lanes.computeIfAbsent(key, this::lane).events.add(entry);
      }
    }
    new Sequencer(stepper, Timing.ORDINAL, OtherModel.REFUSE).run(lanes.values(), event -> event);
    for (int row = 0; row < names.length; row++) {
      if (!entries.get(row).outcome.ok()) {
        rejected++;
        continue;
      }
      events++;
      Lane<Event> lane = lanes.get(names[row]);
      if (lane.last == row) {
        slots.put(names[row], lane.state, now);
      }
    }
    trim(now);
    return entries.stream().map(entry -> entry.outcome).toList();
  }

  private Lane<Event> lane(String key) {
    Slots.Slot slot = slots.get(key);
    return new Lane<>(slot == null ? null : slot.state, null);
  }

  /** Changes the model, and says whether the keys stay. */
  public synchronized boolean swap(Runner next, OtherModel otherModel) {
    next.executable.whileOpen(() -> null); // A closed network is refused.
    boolean kept = next.layout.continues(runner.layout, otherModel, "store");
    if (!kept) {
      reset += slots.size();
      slots = new Slots();
      spares.clear();
    }
    runner = next;
    return kept;
  }

  synchronized Runner runner() {
    return runner;
  }

  /** Counts a call that was refused. */
  synchronized void countRejected() {
    rejected++;
  }

  /** A copy of a key's state, or null. */
  public synchronized float[] get(String key, long now) {
    trim(now);
    Slots.Slot slot = slots.get(given("key", key));
    return slot == null ? null : slot.state.clone();
  }

  /** Sets a key's state to a copy of finite values, or to the initial state for null. */
  public synchronized void put(String key, float[] state, long now) {
    slots.put(given("key", key), state == null ? runner.blankState(1) : state.clone(), now);
    trim(now);
  }

  /** Forgets a key, and says whether it was held. */
  public synchronized boolean reset(String key, long now) {
    trim(now);
    boolean held = slots.remove(given("key", key));
    reset += held ? 1 : 0;
    return held;
  }

  /** Forgets every key. */
  public synchronized void resetAll(long now) {
    trim(now);
    reset += slots.size();
    slots = new Slots();
  }

  /** The counters. */
  public synchronized Counters counters(long now) {
    trim(now);
    return new Counters(slots.size(), events, rejected, evicted, expired, reset);
  }

  /** Writes a snapshot. */
  public synchronized void write(OutputStream stream) throws IOException {
    Encoder encoder = new Encoder(Format.SNAPSHOT, stream);
    runner.layout.write(encoder);
    slots.write(encoder);
    encoder.finish();
  }

  /** Restores a snapshot, and says whether its keys were taken. */
  public synchronized boolean read(InputStream stream, OtherModel otherModel) throws IOException {
    Decoder decoder = new Decoder(Format.SNAPSHOT, stream);
    StateLayout layout = StateLayout.read(decoder);
    int count = decoder.count();
    if (!runner.layout.fits(layout, given("otherModel", otherModel))) {
      Slots.read(decoder, layout.size(), count, 0);
      runner.layout.continues(layout, otherModel, "snapshot");
      slots = new Slots();
      reset += count;
      return false;
    }
    int kept = Math.min(count, capacity);
    long needed = kept * Slots.bytes(runner.size);
    Runtime heap = Runtime.getRuntime();
    if (needed > heap.maxMemory()) {
      Slots.read(decoder, runner.size, count, 0); // The count may be damaged.
      throw new OutOfMemoryError();
    }
    if (slots.size() == 0
        || 2 * needed < heap.maxMemory() - heap.totalMemory() + heap.freeMemory()) {
      slots = Slots.read(decoder, runner.size, count, kept);
    } else {
      readInPlace(decoder, count, kept);
    }
    evicted += count - kept;
    return true;
  }

  /** Makes room by putting the present keys in a file, from which a failure brings them back. */
  private void readInPlace(Decoder decoder, int count, int kept) throws IOException {
    Path path = Files.createTempFile("dflow-", ".keys");
    // Unlike a channel, this stays open if the thread is interrupted.
    try (RandomAccessFile file = new RandomAccessFile(path.toFile(), "rw")) {
      OutputStream sink = new BufferedOutputStream(new FileOutputStream(file.getFD()));
      Storage.write("the store's keys to " + path, sink, this::write);
      slots = new Slots();
      try {
        slots = Slots.read(decoder, runner.size, count, kept);
      } catch (IOException | RuntimeException | Error failure) {
        file.seek(0);
        read(new BufferedInputStream(new FileInputStream(file.getFD())), OtherModel.REFUSE);
        throw failure;
      }
    } finally {
      Files.deleteIfExists(path);
    }
  }

  private float[] spare(int number) {
    if (number == spares.size() && (number + 1L) * (runner.size + 1) <= SPARE_VALUES) {
      spares.add(runner.blankState(1));
    }
    return number < spares.size() ? spares.get(number) : runner.blankState(1);
  }

  /** Drops the keys that have expired, and then those past the capacity. */
  private void trim(long now) {
    for (; slots.size() > 0 && now - slots.oldest().used > expiry; expired++) {
      slots.remove(slots.oldest().key);
    }
    for (; slots.size() > capacity; evicted++) {
      slots.remove(slots.oldest().key);
    }
  }
}
