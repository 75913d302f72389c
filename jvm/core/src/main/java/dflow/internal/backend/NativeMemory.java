package dflow.internal.backend;

import static dflow.internal.backend.FreeMemory.GRAIN;
import static dflow.internal.backend.FreeMemory.MARGIN;

import dflow.DflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Locale;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;

/** Host memory outside the Java heap, and the count of how much of it is live. */
public final class NativeMemory {
  /** A page, which is how oneDNN aligns its own buffers. */
  private static final int ALIGNMENT = 4096;

  private static final long MOST_UNWRITTEN = 256 << 20;

  private static final AtomicLong LIVE = new AtomicLong();
  private static final AtomicLong ELSEWHERE = new AtomicLong();

  /** The bytes that the system may not be counting yet. */
  private static final AtomicLong UNWRITTEN = new AtomicLong();

  private static long asked;
  private static long free = 16 * GRAIN;

  private NativeMemory() {}

  /** The bytes that all open scopes hold. */
  public static long liveBytes() {
    return LIVE.get() + ELSEWHERE.get();
  }

  /** Counts bytes that a backend got from its device's allocator, or gave back if negative. */
  public static void count(long bytes) {
    ELSEWHERE.addAndGet(bytes);
  }

  /** Room for {@code size} floats, uninitialised. */
  public static Block allocate(int size) {
    return allocate(size, block -> {});
  }

  /**
   * {@link #allocate(int)}, with something to do before any page is written to. Past a tensor's
   * limit, the rest of the block is reached by address alone.
   */
  public static Block allocate(long size, Consumer<Block> advice) {
    long bytes = size * Float.BYTES;
    boolean lazy = promise(bytes);
    Pointer memory = Pointer.malloc(bytes + ALIGNMENT);
    if (memory == null || memory.isNull()) {
      UNWRITTEN.addAndGet(-bytes);
      throw shortage(bytes, "the system refused them");
    }
    LIVE.addAndGet(bytes);
    long address = (memory.address() + ALIGNMENT - 1) & -ALIGNMENT;
    Runnable release =
        () -> {
          Pointer.free(memory);
          LIVE.addAndGet(-bytes);
          UNWRITTEN.addAndGet(lazy ? -bytes : 0);
        };
    int viewed = (int) Math.min(size, Tensor.MAX_SIZE);
    Block block = new Block(address, viewed, view(address, 4L * viewed).asFloatBuffer(), release);
    advice.accept(block);
    if (!lazy) {
      for (long start = 0; start < bytes; start += GRAIN) {
        ByteBuffer pages = view(address + start, Math.min(GRAIN, bytes - start));
        for (int index = 0; index < pages.limit(); index += ALIGNMENT) {
          pages.put(index, (byte) 0);
        }
      }
      UNWRITTEN.addAndGet(-bytes);
    }
    return block;
  }

  /**
   * Refuses bytes that do not fit, since malloc grants more than there is and the process dies on
   * writing to it. The system counts only written pages, so a block must take its own at once,
   * unless this says that there is plenty of room.
   */
  private static synchronized boolean promise(long bytes) {
    asked += bytes;
    if (asked >= GRAIN) {
      long wanted = asked + Math.min(2 * asked, MARGIN) + UNWRITTEN.get();
      asked = 0;
      free = FreeMemory.bytes();
      if (wanted > free) {
        throw shortage(wanted, String.format(Locale.ROOT, "%,d MB are free", free >> 20));
      }
    }
    return UNWRITTEN.addAndGet(bytes) <= Math.min(free / 16, MOST_UNWRITTEN);
  }

  private static DflowException shortage(long bytes, String reason) {
    return new DflowException(
        String.format(
            Locale.ROOT,
            "Out of memory: %,d MB more were needed, and %s. Scopes hold %,d MB. Use a smaller"
                + " batch or model, or close scopes that are no longer needed.",
            bytes >> 20,
            reason,
            LIVE.get() >> 20));
  }

  /** A bounds-checked view of memory that someone else keeps alive. */
  public static ByteBuffer view(long address, long bytes) {
    ByteBuffer view =
        bytes == 0
            ? ByteBuffer.allocate(0)
            : new Address().at(address).capacity(bytes).asByteBuffer();
    return view.order(ByteOrder.nativeOrder());
  }

  /** A pointer that owns nothing and can be aimed anywhere. */
  public static final class Address extends BytePointer {
    /** Starts as the null pointer. */
    public Address() {}

    /** Aims this pointer, and returns it. */
    public Address at(long target) {
      address = target;
      return this;
    }
  }
}
