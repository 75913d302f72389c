package dflow.internal.graph;

import dflow.internal.backend.Mask;
import java.util.function.IntUnaryOperator;

/** The source of one update's dropout masks. A mask depends on nothing but its coordinates. */
public record DropoutSeed(long seed, long update) {
  /** The mask for one node, over a tensor whose rows are at these rows and steps of the batch. */
  Mask mask(String node, float rate, int count, IntUnaryOperator row, IntUnaryOperator step) {
    long key = mix(mix(0, seed), update);
    for (int index = 0; index < node.length(); index++) {
      key = mix(key, node.charAt(index));
    }
    long[] keys = new long[count];
    for (int index = 0; index < count; index++) {
      keys[index] = mix(mix(key, row.applyAsInt(index)), step.applyAsInt(index));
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
