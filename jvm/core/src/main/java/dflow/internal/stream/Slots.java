package dflow.internal.stream;

import dflow.internal.file.Decoder;
import dflow.internal.file.Encoder;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/**
 * Each key's state, from the longest idle to the latest used. Unlike in a LinkedHashMap, a look-up
 * keeps the order. A use writes only numbers, so a busy store gives the garbage collector no work.
 */
final class Slots {
  static final class Slot {
    final String key;
    final float[] state;
    long used;

    /** The latest call that had the key, and how many events of it. */
    long call;

    int events;

    /** Its place in the ring, or ENDS while it has none. */
    private int place = ENDS;

    Slot(String key, float[] state) {
      this.key = key;
      this.state = state;
    }
  }

  /** The place that closes the ring: the oldest slot follows it, and it follows the newest. */
  private static final int ENDS = 0;

  private final Map<String, Slot> byKey = new HashMap<>();
  private Slot[] byPlace = new Slot[16];
  private int[] older = new int[16];
  private int[] newer = new int[16];

  /** The first of the places that were given up, which are chained through {@link #newer}. */
  private int free = ENDS;

  /** About the heap that a key takes, with a state of {@code size} values. */
  static long bytes(int size) {
    return (long) size * Float.BYTES + 150;
  }

  /** Reads to the end of a snapshot that has {@code count} keys, and keeps the latest of them. */
  static Slots read(Decoder decoder, int size, int count, int kept) throws IOException {
    Slots slots = new Slots();
    for (int remaining = count; remaining > 0; remaining--) {
      String key = decoder.text();
      long used = decoder.time();
      float[] state = decoder.floats(size);
      if (remaining <= kept) {
        slots.put(key, state, used);
      }
    }
    decoder.finish();
    return slots;
  }

  void write(Encoder encoder) throws IOException {
    encoder.count(size());
    for (Slot slot = oldest(); slot != null; slot = byPlace[newer[slot.place]]) {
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
    return byPlace[newer[ENDS]];
  }

  /** Makes a key the latest used, and takes over a state for it. */
  void put(String key, float[] state, long now) {
    long latest = latest(now);
    remove(key);
    use(new Slot(key, state), latest);
  }

  /** Makes a slot the latest used. It is one of these, or else is of a new key. */
  void use(Slot slot, long now) {
    slot.used = latest(now);
    if (slot.place == ENDS) {
      add(slot);
    } else {
      unlink(slot.place);
    }
    older[slot.place] = older[ENDS];
    newer[slot.place] = ENDS;
    newer[older[ENDS]] = slot.place;
    older[ENDS] = slot.place;
  }

  /** Says whether the key was there. */
  boolean remove(String key) {
    Slot slot = byKey.remove(key);
    if (slot != null) {
      unlink(slot.place);
      byPlace[slot.place] = null;
      newer[slot.place] = free;
      free = slot.place;
    }
    return slot != null;
  }

  /** A clock may step back, and the order must hold. */
  private long latest(long now) {
    return older[ENDS] == ENDS ? now : Math.max(now, byPlace[older[ENDS]].used);
  }

  private void add(Slot slot) {
    int place = free == ENDS ? size() + 1 : free;
    if (place == byPlace.length) {
      older = Arrays.copyOf(older, 2 * place);
      newer = Arrays.copyOf(newer, 2 * place);
      byPlace = Arrays.copyOf(byPlace, 2 * place);
    }
    byKey.put(slot.key, slot);
    free = free == ENDS ? ENDS : newer[free];
    byPlace[place] = slot;
    slot.place = place;
  }

  private void unlink(int place) {
    newer[older[place]] = newer[place];
    older[newer[place]] = older[place];
  }
}
