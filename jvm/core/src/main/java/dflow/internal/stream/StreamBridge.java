package dflow.internal.stream;

import com.google.gson.Gson;
import dflow.KeyedStreams.Counters;
import dflow.OtherModel;
import dflow.internal.bridge.Frame;
import dflow.internal.engine.Executable;
import dflow.internal.file.Storage;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** What Python's keyed streams call. A key's state crosses as one array of its layout. */
public final class StreamBridge {
  private StreamBridge() {}

  /** An empty store. */
  public static Store open(Executable executable, String digest, int capacity, long expiryMillis) {
    return new Store(runner(executable, digest), capacity, Duration.ofMillis(expiryMillis));
  }

  /** Changes the model, and says whether the keys stay. */
  public static boolean swap(Store store, Executable executable, String digest, String otherModel) {
    return store.swap(runner(executable, digest), OtherModel.valueOf(otherModel));
  }

  private static Runner runner(Executable executable, String digest) {
    return new Runner(executable, StateLayout.of(executable.program(), digest));
  }

  /** Frame: each input's values, room for each output. */
  public static void step(long address, int count, Store store, String[] keys, long now) {
    Frame frame = new Frame(address, count);
    Program program = store.runner().program;
    List<Feed.Input> inputs = new ArrayList<>();
    while (inputs.size() < program.inputs().size()) {
      ByteBuffer values = frame.next();
      inputs.add(new Feed.Input(values.asFloatBuffer(), values.asIntBuffer(), null));
    }
    Feed feed =
        new Feed(keys.length, inputs, Collections.nCopies(program.states().size(), null), null);
    for (float[] output : store.step(List.of(keys), () -> feed, now)) {
      frame.floats().put(output);
    }
  }

  /** Counts a call that Python's own checks refused. */
  public static void countRejected(Store store) {
    store.countRejected();
  }

  /** A key's state, or null. */
  public static float[] get(Store store, String key, long now) {
    return store.get(key, now);
  }

  /** Frame: the state. */
  public static void put(long address, int count, Store store, String key, long now) {
    float[] state = store.runner().blankState(1);
    new Frame(address, count).floats().get(state);
    store.put(key, state, now);
  }

  /** Forgets a key, and says whether it was held. */
  public static boolean reset(Store store, String key, long now) {
    return store.reset(key, now);
  }

  /** Forgets every key. */
  public static void resetAll(Store store, long now) {
    store.resetAll(now);
  }

  /** A JSON object with the fields of {@link Counters}. */
  public static String counters(Store store, long now) {
    return new Gson().toJson(store.counters(now));
  }

  /** Writes a snapshot. */
  public static void snapshot(Store store, String path) {
    Storage.write(Path.of(path), store::write);
  }

  /** Restores a snapshot, and says whether its keys were taken. */
  public static boolean restore(Store store, String path, String otherModel) {
    return Storage.read(
        Path.of(path), stream -> store.read(stream, OtherModel.valueOf(otherModel)));
  }
}
