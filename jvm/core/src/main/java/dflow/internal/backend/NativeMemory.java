package dflow.internal.backend;

import dflow.DflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.atomic.AtomicLong;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;

/** Host memory outside the Java heap, and the count of how much of it is live. */
public final class NativeMemory {
  /** A page, which is how oneDNN aligns its own buffers. */
  private static final int ALIGNMENT = 4096;

  private static final AtomicLong LIVE = new AtomicLong();
  private static final AtomicLong ELSEWHERE = new AtomicLong();
  private static final long PHYSICAL = Pointer.totalPhysicalBytes();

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
    long bytes = (long) size * Float.BYTES;
    // malloc grants more than the machine has, and the process dies on touching it.
    Pointer memory = LIVE.get() + bytes > PHYSICAL ? null : Pointer.malloc(bytes + ALIGNMENT);
    if (memory == null || memory.isNull()) {
      throw new DflowException(
          String.format(
              "Out of memory: %d MB more were needed, with %d MB in use. Use a smaller batch, or"
                  + " close scopes that are no longer needed.",
              bytes >> 20, LIVE.get() >> 20));
    }
    LIVE.addAndGet(bytes);
    long address = (memory.address() + ALIGNMENT - 1) & -ALIGNMENT;
    Runnable release =
        () -> {
          Pointer.free(memory);
          LIVE.addAndGet(-bytes);
        };
    return new Block(address, size, view(address, bytes).asFloatBuffer(), release);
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
