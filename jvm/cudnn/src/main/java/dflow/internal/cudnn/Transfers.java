package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cudart.cudaMemcpyDeviceToHost;
import static org.bytedeco.cuda.global.cudart.cudaMemcpyHostToDevice;

import dflow.internal.backend.NativeMemory;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;

/** Copies to and from the device through pinned memory, so that an upload need not wait. */
final class Transfers {
  /** In words of four bytes. */
  private static final int CAPACITY = 1 << 21;

  /** Moves {@code count} words between the caller's {@code start} and the pinned {@code place}. */
  private interface Mover {
    void move(int start, int count, int place);
  }

  private final Stream stream;
  private final Scratch tables;
  private final long address;
  private final ByteBuffer bytes;
  private final FloatBuffer floats;
  private final IntBuffer ints;

  /** The words that the device may still have to read or write. */
  private int used;

  Transfers(Stream stream, Handles owner) {
    this.stream = stream;
    tables = new Scratch(stream, owner);
    address = stream.allocatePinned(bytes(CAPACITY), owner);
    bytes = NativeMemory.view(address, bytes(CAPACITY));
    floats = bytes.asFloatBuffer();
    ints = bytes.asIntBuffer();
  }

  static long bytes(long words) {
    return words * Float.BYTES;
  }

  void upload(FloatBuffer source, int size, long result) {
    send(size, (start, count, place) -> floats.put(place, source, start, count), result);
  }

  /** The address of a copy on the device, which lasts until the next table. */
  long table(int[] values) {
    long result = tables.reserve(bytes(values.length));
    send(values.length, (start, count, place) -> ints.put(place, values, start, count), result);
    return result;
  }

  void download(long source, int size, FloatBuffer result) {
    receive(source, size, (start, count, place) -> result.put(start, floats, place, count));
  }

  /** The sum of some doubles on the device. */
  double sum(long source, int terms) {
    double[] sum = {0};
    receive(
        source,
        2 * terms,
        (start, count, place) -> {
          for (int word = place; word < place + count; word += 2) {
            sum[0] += bytes.getDouble((int) bytes(word));
          }
        });
    return sum[0];
  }

  private void send(int size, Mover mover, long result) {
    for (int start = 0; start < size; start += CAPACITY) {
      int count = Math.min(CAPACITY, size - start);
      if (count > CAPACITY - used) {
        drain();
      }
      mover.move(start, count, used);
      stream.copy(
          address + bytes(used), bytes(count), cudaMemcpyHostToDevice, result + bytes(start));
      used += count;
    }
  }

  private void receive(long source, int size, Mover mover) {
    for (int start = 0; start < size; start += CAPACITY) {
      int count = Math.min(CAPACITY, size - start);
      // Uploads that are still queued will have been read by the time this overwrites them.
      stream.copy(source + bytes(start), bytes(count), cudaMemcpyDeviceToHost, address);
      used = CAPACITY;
      drain();
      mover.move(start, count, 0);
    }
  }

  private void drain() {
    stream.synchronize();
    used = 0;
  }
}
