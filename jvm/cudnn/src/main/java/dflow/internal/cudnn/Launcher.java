package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cudart.cudaLaunchKernel;

import dflow.internal.backend.Block;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Tensor;
import java.nio.ByteBuffer;
import org.bytedeco.cuda.cudart.dim3;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;

/** Queues the kernels of kernels.cu, and times all queued work when someone listens. */
final class Launcher {
  private static final int WARP = 32;
  private static final int BLOCK = 128;
  private static final int MOST_BLOCKS = 1 << 14;

  // In the block of arguments: the two dim3s, a pointer to each argument, and then their values.
  private static final int BLOCK_SHAPE = 16;
  private static final int POINTERS = 32;
  private static final int VALUES = 256;
  private static final int BYTES = 4096;

  private final Stream stream;
  private final Library library;
  private final long address;
  private final ByteBuffer memory;
  private final dim3 grid;
  private final dim3 block;
  private final PointerPointer<Pointer> pointers;
  private Kernels.Listener listener;

  Launcher(Stream stream, Library library, Handles owner) {
    this.stream = stream;
    this.library = library;
    Block arguments = NativeMemory.allocate(BYTES / Float.BYTES);
    owner.own(arguments.release());
    address = arguments.address();
    memory = NativeMemory.view(address, BYTES);
    grid = new dim3(Stream.at(address)).y(1).z(1);
    block = new dim3(Stream.at(address + BLOCK_SHAPE)).x(BLOCK).y(1).z(1);
    pointers = new PointerPointer<>(Stream.at(address + POINTERS));
  }

  void listen(Kernels.Listener next) {
    listener = next;
  }

  /** Queues work. With a listener, it runs alone so that its time is its own. */
  void run(String primitive, String implementation, Runnable work) {
    if (listener == null) {
      work.run();
      return;
    }
    stream.synchronize();
    long start = System.nanoTime();
    work.run();
    stream.synchronize();
    listener.ran(primitive, implementation, "ab", System.nanoTime() - start);
  }

  /** Gives a kernel a thread for each value. {@code size} is its first argument. */
  void overValues(String kernel, int size, Object... arguments) {
    launch(kernel, blocks(size), size, arguments);
  }

  /** Gives a kernel a warp for each row. {@code rows} is its first argument. */
  void overRows(String kernel, int rows, Object... arguments) {
    launch(kernel, blocks((long) rows * WARP), rows, arguments);
  }

  /** How many doubles {@link #summing} leaves for so many values: one for each warp. */
  static int sums(int size) {
    return Math.min(blocks((size + 15L) / 16), 256) * (BLOCK / WARP);
  }

  /** Like {@link #overValues} with fewer threads, for a kernel that reports sums. */
  void summing(String kernel, int size, Object... arguments) {
    launch(kernel, sums(size) / (BLOCK / WARP), size, arguments);
  }

  private static int blocks(long threads) {
    return (int) Math.min(MOST_BLOCKS, (threads + BLOCK - 1) / BLOCK);
  }

  private void launch(String kernel, int blocks, int first, Object[] rest) {
    if (blocks == 0) {
      return;
    }
    grid.x(blocks);
    int place = VALUES;
    for (int index = 0; index <= rest.length; index++) {
      memory.putLong(POINTERS + index * Long.BYTES, address + place);
      place += put(index == 0 ? first : rest[index - 1], place);
    }
    run(
        kernel,
        "kernel",
        () ->
            Status.cuda(
                cudaLaunchKernel(library.kernel(kernel), grid, block, pointers, 0, stream.handle),
                kernel));
  }

  /** Writes an argument, and returns the room that it takes. A pointer is a tensor or a long. */
  private int put(Object argument, int place) {
    if (argument instanceof ByteBuffer structure) {
      memory.put(place, structure, 0, structure.capacity());
      return structure.capacity();
    } else if (argument instanceof Integer number) {
      memory.putInt(place, number);
    } else if (argument instanceof Float number) {
      memory.putFloat(place, number);
    } else if (argument instanceof Enum<?> choice) {
      memory.putInt(place, choice.ordinal());
    } else if (argument instanceof Tensor tensor) {
      memory.putLong(place, tensor.address());
    } else {
      memory.putLong(place, argument == null ? 0 : (Long) argument);
    }
    return Long.BYTES;
  }
}
