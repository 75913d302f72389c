package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cudart.cudaMemcpyDeviceToHost;
import static org.bytedeco.cuda.global.cudart.cudaMemcpyHostToDevice;

import dflow.internal.backend.NativeMemory;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.DoubleSupplier;

/**
 * Copies to, from and within the device. A launch and a wait each cost more than a small copy, so
 * neighbouring copies share a launch, and all downloads share a wait. The host's side of each lies
 * in pinned memory, which kernels read and write directly.
 */
final class Transfers {
  private static final int CAPACITY = 8 << 20;

  /** In words of four bytes. From this size the copy engine is faster than a kernel. */
  private static final int LARGE = 1 << 16;

  /** The most words in one transfer, which leaves room for tables. */
  private static final int PIECE = (CAPACITY - (1 << 20)) / Float.BYTES;

  private static final int ALIGNMENT = 128;

  /** Moves {@code count} words between the caller's {@code start} and the pinned {@code place}. */
  private interface Mover {
    void move(int start, int count, int place);
  }

  private final Stream stream;
  private final Launcher launcher;
  private final Scratch tables;
  private final long address;
  private final ByteBuffer pinned;
  private final FloatBuffer floats;
  private final IntBuffer ints;
  private final Copies copies = new Copies();

  /** What the host does with the pinned memory after the next wait. */
  private final List<Runnable> deliveries = new ArrayList<>();

  /** The bytes that the device may still have to read or write. */
  private int used;

  Transfers(Stream stream, Launcher launcher, Handles owner) {
    this.stream = stream;
    this.launcher = launcher;
    tables = new Scratch(stream, owner);
    address = stream.allocatePinned(CAPACITY, owner);
    pinned = NativeMemory.view(address, CAPACITY);
    floats = pinned.asFloatBuffer();
    ints = pinned.asIntBuffer();
    launcher.precedeWith(this::flush);
  }

  static long bytes(long words) {
    return words * Float.BYTES;
  }

  void upload(FloatBuffer source, int size, long result) {
    send(size, (start, count, place) -> floats.put(place, source, start, count), result);
  }

  void upload(int[] source, long result) {
    send(source.length, (start, count, place) -> ints.put(place, source, start, count), result);
  }

  /** The address of a copy on the device, which lasts until the next table. */
  long table(int[] values) {
    if (!tables.holds(bytes(values.length))) {
      flush();
    }
    long result = tables.reserve(bytes(values.length));
    upload(values, result);
    return result;
  }

  /** The values are there after {@link #await}. */
  void download(long source, int size, FloatBuffer result) {
    for (int next = 0; next < size; next += PIECE) {
      int start = next;
      int count = Math.min(PIECE, size - start);
      int place = reserve(source + bytes(start), count, 0);
      move(source + bytes(start), count, address + place, cudaMemcpyDeviceToHost);
      deliveries.add(() -> result.put(start, floats, place / Float.BYTES, count));
    }
  }

  /** Copies within the device. */
  void copy(long source, int size, long result) {
    if (size > 0) {
      if (copies.conflict(source, size, result)) {
        flush();
      }
      makeRoom(0);
      copies.add(source, size, result);
    }
  }

  void clear(int size, long result) {
    copy(0, size, result);
  }

  /** A kernel's view of some chunks, and of room for a double from each of its blocks. */
  interface Work {
    void launch(long table, long sums);
  }

  /** Launches a kernel over chunks, or over none, and gives the total of its blocks' sums. */
  DoubleSupplier sum(Chunks chunks, int blocks, Work work) {
    makeRoom(chunks.bytes() + blocks * Double.BYTES);
    long table = write(chunks);
    int place = take(blocks * Double.BYTES);
    work.launch(table, address + place);
    double[] total = {0};
    deliveries.add(
        () -> {
          for (int block = 0; block < blocks; block++) {
            total[0] += pinned.getDouble(place + block * Double.BYTES);
          }
        });
    return () -> {
      await();
      return total[0];
    };
  }

  /** Where the next kernel can read these chunks. */
  long stage(Chunks chunks) {
    makeRoom(chunks.bytes());
    return write(chunks);
  }

  /** Starts the copies that were put off. */
  void flush() {
    int blocks = copies.chunks.count();
    if (blocks > 0) {
      long table = write(copies.chunks);
      copies.clear();
      launcher.queueCopies(blocks, table);
    }
  }

  /** Completes the downloads and sums. With none, the host need not wait. */
  void await() {
    flush();
    if (!deliveries.isEmpty()) {
      drain();
    }
  }

  /** Forgets what a failed call asked for, since its memory is gone. */
  void abandon() {
    copies.clear();
    deliveries.clear();
  }

  private void send(int size, Mover mover, long result) {
    for (int start = 0; start < size; start += PIECE) {
      int count = Math.min(PIECE, size - start);
      int place = reserve(0, count, result + bytes(start));
      mover.move(start, count, place / Float.BYTES);
      move(address + place, count, result + bytes(start), cudaMemcpyHostToDevice);
    }
  }

  /** The pinned place for a transfer whose side on the device is given, the other being 0. */
  private int reserve(long source, int count, long result) {
    if (copies.conflict(source, count, result)) {
      flush();
    }
    makeRoom(count * Float.BYTES);
    return take(count * Float.BYTES);
  }

  private void move(long source, int count, long result, int direction) {
    if (count < LARGE) {
      copies.add(source, count, result);
    } else {
      stream.copy(source, bytes(count), direction, result);
    }
  }

  /** Keeps room for the table of the copies too, and of one more, so that a flush never waits. */
  private void makeRoom(int bytes) {
    int margin = Copies.MOST_CHUNKS * Chunks.ENTRY_BYTES + 4 * ALIGNMENT;
    if (used + bytes + copies.chunks.bytes() + margin > CAPACITY) {
      flush();
      drain();
    }
  }

  private int take(int bytes) {
    int place = used;
    used += (bytes + ALIGNMENT - 1) & -ALIGNMENT;
    return place;
  }

  private long write(Chunks chunks) {
    int place = take(chunks.bytes());
    chunks.write(pinned, place);
    return address + place;
  }

  private void drain() {
    stream.synchronize();
    deliveries.forEach(Runnable::run);
    deliveries.clear();
    used = 0;
  }
}
