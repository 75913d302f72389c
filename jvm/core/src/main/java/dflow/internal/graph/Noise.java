package dflow.internal.graph;

import dflow.internal.backend.Mask;
import dflow.internal.tape.Packing;
import java.util.Arrays;

/** The source of one update's dropout masks. A mask depends on nothing but its coordinates. */
public record Noise(long seed, long update) {
  /** The mask for one node, over packed sequences or, with no packing, over rows. */
  Mask mask(String node, float rate, int rows, Packing packing) {
    long key = mix(mix(0, seed), update);
    for (int index = 0; index < node.length(); index++) {
      key = mix(key, node.charAt(index));
    }
    long nodeKey = key;
    long[] keys = new long[packing == null ? rows : packing.tokens()];
    if (packing == null) {
      Arrays.setAll(keys, row -> mix(mix(nodeKey, row), 0));
    } else {
      int[] row = packing.rowOfToken();
      int[] step = packing.map((ignored, time) -> time);
      Arrays.setAll(keys, token -> mix(mix(nodeKey, row[token]), step[token]));
    }
    return new Mask(keys, rate);
  }

  /** One round of SplitMix64. */
  private static long mix(long key, long value) {
    long bits = key + (value + 1) * 0x9E3779B97F4A7C15L;
    bits = (bits ^ (bits >>> 30)) * 0xBF58476D1CE4E5B9L;
    bits = (bits ^ (bits >>> 27)) * 0x94D049BB133111EBL;
    return bits ^ (bits >>> 31);
  }
}
