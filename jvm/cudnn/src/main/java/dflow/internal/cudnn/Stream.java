package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cudart.cudaFree;
import static org.bytedeco.cuda.global.cudart.cudaFreeHost;
import static org.bytedeco.cuda.global.cudart.cudaMalloc;
import static org.bytedeco.cuda.global.cudart.cudaMallocHost;
import static org.bytedeco.cuda.global.cudart.cudaMemcpyAsync;
import static org.bytedeco.cuda.global.cudart.cudaMemsetAsync;
import static org.bytedeco.cuda.global.cudart.cudaStreamCreateWithFlags;
import static org.bytedeco.cuda.global.cudart.cudaStreamDestroy;
import static org.bytedeco.cuda.global.cudart.cudaStreamNonBlocking;
import static org.bytedeco.cuda.global.cudart.cudaStreamSynchronize;

import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Tensor;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.javacpp.Pointer;

/**
 * A scope's one stream, and the memory that work on it uses. All threads queue their work here, so
 * each call sees what earlier ones wrote, and the host waits only to read a result or to free.
 */
final class Stream {
  final CUstream_st handle = new CUstream_st();

  Stream(Handles owner) {
    Status.cuda(cudaStreamCreateWithFlags(handle, cudaStreamNonBlocking), "cudaStreamCreate");
    owner.own(() -> Status.cuda(cudaStreamDestroy(handle), "cudaStreamDestroy"));
  }

  static Pointer at(long address) {
    return new NativeMemory.Address().at(address);
  }

  /** Where a tensor starts, or null for null. */
  static Pointer at(Tensor tensor) {
    return tensor == null ? null : at(tensor.address());
  }

  /** The address of new memory on the device, a multiple of 256. */
  long allocate(long bytes, Handles owner) {
    Pointer memory = new Pointer();
    Status.cuda(cudaMalloc(memory, bytes), "cudaMalloc of " + ((bytes - 1 >> 20) + 1) + " MB");
    own(bytes, () -> Status.cuda(cudaFree(memory), "cudaFree"), owner);
    return memory.address();
  }

  /** The address of new host memory that the device can copy from while the host goes on. */
  long allocatePinned(long bytes, Handles owner) {
    Pointer memory = new Pointer();
    Status.cuda(cudaMallocHost(memory, bytes), "cudaMallocHost");
    own(bytes, () -> Status.cuda(cudaFreeHost(memory), "cudaFreeHost"), owner);
    return memory.address();
  }

  void copy(long source, long bytes, int kind, long result) {
    Status.cuda(cudaMemcpyAsync(at(result), at(source), bytes, kind, handle), "cudaMemcpyAsync");
  }

  void clear(long address, long bytes) {
    Status.cuda(cudaMemsetAsync(at(address), 0, bytes, handle), "cudaMemsetAsync");
  }

  /** Waits for all that is queued. */
  void synchronize() {
    Status.cuda(cudaStreamSynchronize(handle), "cudaStreamSynchronize");
  }

  private void own(long bytes, Runnable free, Handles owner) {
    NativeMemory.count(bytes);
    owner.own(() -> NativeMemory.count(-bytes));
    owner.own(free);
    owner.own(this::synchronize);
  }
}
