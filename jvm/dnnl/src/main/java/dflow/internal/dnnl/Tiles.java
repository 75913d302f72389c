package dflow.internal.dnnl;

import dflow.internal.backend.Tensor;
import java.util.Arrays;

/**
 * Small Java arrays that native values pass through: the JIT vectorises loops over arrays, but not
 * over native memory.
 */
final class Tiles {
  /** The values in a tile. Several tiles fit in the first-level cache. */
  static final int SIZE = 1024;

  private static final ThreadLocal<Tiles> OWN = ThreadLocal.withInitial(Tiles::new);

  private final float[][] arrays = new float[4][SIZE];

  private float[][] registers = {};

  private Tiles() {}

  /** The calling thread's tiles. */
  static Tiles mine() {
    return OWN.get();
  }

  /** At least {@code count} tiles of {@link #SIZE}, with any contents. */
  float[][] registers(int count) {
    if (registers.length < count) {
      registers = new float[count][SIZE];
    }
    return registers;
  }

  /** Tile number {@code slot}, with room for {@code count} values and any contents. */
  float[] blank(int slot, int count) {
    if (arrays[slot].length < count) {
      arrays[slot] = new float[count];
    }
    return arrays[slot];
  }

  /** A tile that starts with {@code count} zeros. */
  float[] zeros(int slot, int count) {
    float[] tile = blank(slot, count);
    Arrays.fill(tile, 0, count, 0f);
    return tile;
  }

  /** A tile holding {@code count} of a tensor's values. */
  float[] load(int slot, Tensor source, int start, int count) {
    float[] tile = blank(slot, count);
    source.block().host().get(source.offset() + start, tile, 0, count);
    return tile;
  }

  /** A tile holding one row. */
  float[] row(int slot, Tensor source, int row) {
    return load(slot, source, row * source.width(), source.width());
  }

  static void store(float[] tile, int start, int count, Tensor result) {
    result.block().host().put(result.offset() + start, tile, 0, count);
  }

  static void storeRow(float[] tile, int row, Tensor result) {
    store(tile, row * result.width(), result.width(), result);
  }
}
