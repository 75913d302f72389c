package dflow.internal.graph;

import dflow.internal.backend.Mask;

/** The source of one update's dropout masks. A mask depends on nothing but its coordinates. */
public record DropoutSeed(long seed, long update) {
  /** Where in the batch each row of a tensor lies. */
  interface Places {
    /** The key with a row's coordinates mixed in. */
    long mix(long key, int row);
  }

  /** The mask for one node, over a tensor of so many rows. */
  Mask mask(String node, float rate, int count, Places places) {
    long key = mix(mix(0, seed), update);
    for (int index = 0; index < node.length(); index++) {
      key = mix(key, node.charAt(index));
    }
    long[] keys = new long[count];
    for (int index = 0; index < count; index++) {
      keys[index] = places.mix(key, index);
    }
    return new Mask(keys, rate);
  }

  /** One round of SplitMix64. */
  static long mix(long key, long value) {
    long bits = key + (value + 1) * 0x9E3779B97F4A7C15L;
    bits = (bits ^ (bits >>> 30)) * 0xBF58476D1CE4E5B9L;
    bits = (bits ^ (bits >>> 27)) * 0x94D049BB133111EBL;
    return bits ^ (bits >>> 31);
  }
}
