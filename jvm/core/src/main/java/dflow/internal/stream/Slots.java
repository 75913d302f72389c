package dflow.internal.stream;

import dflow.internal.file.Decoder;
import dflow.internal.file.Encoder;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/**
 * Each key's state, from the longest idle to the latest used. Unlike in a LinkedHashMap, a look-up
 * keeps the order and a use allocates nothing, so a busy store leaves no old garbage.
 */
final class Slots {
  static final class Slot {
    final String key;
    float[] state;
    long used;
    private Slot older = this;
    private Slot newer = this;

    private Slot(String key) {
      this.key = key;
    }

    private void unlink() {
      older.newer = newer;
      newer.older = older;
    }
  }

  private final Map<String, Slot> byKey = new HashMap<>();

  /** Closes the ring: the oldest slot follows it, and it follows the newest. */
  private final Slot ends = new Slot(null);

  Slots() {
    ends.used = Long.MIN_VALUE;
  }

  /** Reads what {@link #write} wrote, for states of {@code size} values. */
  static Slots read(Decoder decoder, int size) throws IOException {
    Slots slots = new Slots();
    for (int remaining = decoder.count(); remaining > 0; remaining--) {
      String key = decoder.text();
      long used = decoder.time();
      slots.put(key, decoder.floats(size), used);
    }
    return slots;
  }

  void write(Encoder encoder) throws IOException {
    encoder.count(size());
    for (Slot slot = oldest(); slot != ends; slot = slot.newer) {
      encoder.text(slot.key);
      encoder.time(slot.used);
      encoder.floats(slot.state);
    }
  }

  int size() {
    return byKey.size();
  }

  /** The key's slot, or null. */
  Slot get(String key) {
    return byKey.get(key);
  }

  /** The slot that has been idle longest, if there is any. */
  Slot oldest() {
    return ends.newer;
  }

  /** Makes a key the latest used, takes over its state, and gives the one it had or null. */
  float[] put(String key, float[] state, long now) {
    Slot slot = byKey.computeIfAbsent(key, Slot::new);
    float[] replaced = slot.state;
    slot.state = state;
    slot.used = Math.max(now, ends.older.used); // A clock may step back, and the order must hold.
    slot.unlink();
    slot.older = ends.older;
    slot.newer = ends;
    ends.older.newer = slot;
    ends.older = slot;
    return replaced;
  }

  /** Says whether the key was there. */
  boolean remove(String key) {
    Slot slot = byKey.remove(key);
    if (slot != null) {
      slot.unlink();
    }
    return slot != null;
  }
}
