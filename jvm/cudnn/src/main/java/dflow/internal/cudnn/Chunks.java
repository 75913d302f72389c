package dflow.internal.cudnn;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** The table of Chunk in kernels.cu, which gives each block of one launch a part of some arrays. */
final class Chunks {
  /** The threads of a block that takes a chunk. */
  static final int THREADS = 256;

  private static final int ARRAYS = 4;
  private static final int ENTRY = ARRAYS + 1;
  private static final int SMALLEST = 8 * THREADS;

  static final int ENTRY_BYTES = ENTRY * Long.BYTES;

  private long[] table = new long[16 * ENTRY];
  private int count;

  /** The values in a chunk, if so many are to be cut into no more than {@code most}. */
  static int sizeFor(long values, int most) {
    return (int) (SMALLEST * (1 + (values - 1) / ((long) most * SMALLEST)));
  }

  /** Adds up to four arrays of {@code size} floats each. An address of 0 is a null pointer. */
  void add(int size, int chunkSize, long... addresses) {
    for (int start = 0; start < size; start += chunkSize) {
      if (count * ENTRY == table.length) {
        table = Arrays.copyOf(table, 2 * table.length);
      }
      int entry = count++ * ENTRY;
      for (int array = 0; array < ARRAYS; array++) {
        boolean absent = array >= addresses.length || addresses[array] == 0;
        table[entry + array] = absent ? 0 : addresses[array] + Transfers.bytes(start);
      }
      table[entry + ARRAYS] = Math.min(chunkSize, size - start);
    }
  }

  int count() {
    return count;
  }

  int bytes() {
    return count * ENTRY_BYTES;
  }

  void write(ByteBuffer memory, int place) {
    for (int word = 0; word < count * ENTRY; word++) {
      memory.putLong(place + word * Long.BYTES, table[word]);
    }
  }

  void clear() {
    count = 0;
  }
}
