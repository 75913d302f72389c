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

/** Queues dflow's kernels, and times all queued work when someone listens. */
final class Launcher {
  private static final int WARP = 32;
  private static final int BLOCK = 128;
  private static final int MOST_BLOCKS = 1 << 14;

  // In the block of arguments: the two dim3s, a pointer to each argument, and then their values.
  private static final int BLOCK_SHAPE = 16;
  private static final int POINTERS = 32;
  private static final int VALUES = 256;

  /** CUDA allows a kernel just under 32 kB of arguments. */
  private static final int BYTES = VALUES + (32 << 10);

  private final Stream stream;
  private final Library library;
  private final long address;
  private final ByteBuffer memory;
  private final dim3 grid;
  private final dim3 block;
  private final PointerPointer<Pointer> pointers;
  private Kernels.Listener listener;
  private Runnable flush;

  Launcher(Stream stream, Library library, Handles owner) {
    this.stream = stream;
    this.library = library;
    Block arguments = NativeMemory.allocate(BYTES / Float.BYTES);
    owner.own(arguments.release());
    address = arguments.address();
    memory = NativeMemory.view(address, BYTES);
    grid = new dim3(Stream.at(address)).y(1).z(1);
    block = new dim3(Stream.at(address + BLOCK_SHAPE)).y(1).z(1);
    pointers = new PointerPointer<>(Stream.at(address + POINTERS));
  }

  void listen(Kernels.Listener next) {
    listener = next;
  }

  /** Sets what starts the copies that were put off, which must come before any other work. */
  void precedeWith(Runnable copies) {
    flush = copies;
  }

  /** Queues work. With a listener, it runs alone so that its time is its own. */
  void run(String primitive, String implementation, Runnable work) {
    flush.run();
    defer(primitive, implementation, work);
  }

  /** Like {@link #run}, for a copy that may join those before it. */
  void defer(String primitive, String implementation, Runnable work) {
    if (listener == null) {
      work.run();
      return;
    }
    stream.synchronize();
    long start = System.nanoTime();
    work.run();
    flush.run();
    stream.synchronize();
    listener.ran(primitive, implementation, "ab", System.nanoTime() - start);
  }

  /** Gives a kernel a thread for each value. {@code size} is its first argument. */
  void overValues(String kernel, int size, Object... arguments) {
    overValues(library.kernel(kernel), size, arguments);
  }

  void overValues(Library.Kernel kernel, int size, Object... arguments) {
    launch(kernel, blocks(size), BLOCK, prepend(size, arguments));
  }

  /** Gives a kernel a warp for each row. {@code rows} is its first argument. */
  void overRows(String kernel, int rows, Object... arguments) {
    inBlocks(kernel, blocks((long) rows * WARP), BLOCK, prepend(rows, arguments));
  }

  void inBlocks(String kernel, int blocks, int threads, Object... arguments) {
    launch(library.kernel(kernel), blocks, threads, arguments);
  }

  void queueCopies(int blocks, long table) {
    queue(library.kernel("copy"), blocks, Chunks.THREADS, table);
  }

  /** The launch alone, for use inside {@link #run}. */
  void queue(Library.Kernel kernel, int blocks, int threads, Object... arguments) {
    grid.x(blocks);
    block.x(threads);
    int place = VALUES;
    for (int index = 0; index < arguments.length; index++) {
      memory.putLong(POINTERS + index * Long.BYTES, address + place);
      place += put(arguments[index], place);
    }
    Status.cuda(
        cudaLaunchKernel(kernel.handle(), grid, block, pointers, 0, stream.handle), kernel.name());
  }

  private void launch(Library.Kernel kernel, int blocks, int threads, Object[] arguments) {
    if (blocks > 0) {
      run(kernel.name(), "kernel", () -> queue(kernel, blocks, threads, arguments));
    }
  }

  private static int blocks(long threads) {
    return (int) Math.min(MOST_BLOCKS, (threads + BLOCK - 1) / BLOCK);
  }

  private static Object[] prepend(int first, Object[] rest) {
    Object[] all = new Object[rest.length + 1];
    all[0] = first;
    System.arraycopy(rest, 0, all, 1, rest.length);
    return all;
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
    } else if (argument instanceof Tensor tensor) {
      memory.putLong(place, tensor.address());
    } else {
      memory.putLong(place, argument == null ? 0 : (Long) argument);
    }
    return Long.BYTES;
  }
}
