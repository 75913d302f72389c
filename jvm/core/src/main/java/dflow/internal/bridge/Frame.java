package dflow.internal.bridge;

import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Tensor;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * The arrays of one call from Python, read in order. A frame is a table of 64-bit pairs: an array's
 * address and its size in bytes, with size -1 for an absent one. Python keeps them all alive until
 * the call returns.
 */
public final class Frame {
  private final LongBuffer table;

  /** The frame whose table has {@code count} pairs. */
  public Frame(long address, int count) {
    table = NativeMemory.view(address, 2L * count * Long.BYTES).asLongBuffer();
  }

  /** Whether the array at a position, counted from the first, is there. */
  boolean has(int position) {
    return table.get(2 * position + 1) >= 0;
  }

  /** The next array, or null if it is absent. */
  public ByteBuffer next() {
    long address = table.get();
    long bytes = table.get();
    if (bytes < 0) {
      return null;
    }
    Tensor.checkSize(bytes / Float.BYTES);
    return NativeMemory.view(address, bytes);
  }

  /** The next array as floats, or null if it is absent. */
  public FloatBuffer floats() {
    ByteBuffer bytes = next();
    return bytes == null ? null : bytes.asFloatBuffer();
  }

  /** The next {@code count} arrays. */
  public List<FloatBuffer> floats(int count) {
    List<FloatBuffer> arrays = new ArrayList<>(count);
    for (int index = 0; index < count; index++) {
      arrays.add(floats());
    }
    return arrays;
  }

  /** {@code groups} lists of {@code count} arrays. */
  List<List<FloatBuffer>> floats(int groups, int count) {
    List<List<FloatBuffer>> lists = new ArrayList<>();
    for (int group = 0; group < groups; group++) {
      lists.add(floats(count));
    }
    return lists;
  }

  /** A copy of the next array. */
  public int[] ints() {
    IntBuffer source = next().asIntBuffer();
    int[] values = new int[source.limit()];
    source.get(values);
    return values;
  }
}
