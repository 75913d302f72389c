package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cudart.cudaLibraryGetKernel;
import static org.bytedeco.cuda.global.cudart.cudaLibraryLoadData;
import static org.bytedeco.cuda.global.cudart.cudaLibraryUnload;

import dflow.internal.backend.Block;
import dflow.internal.backend.NativeMemory;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.bytedeco.cuda.cudart.CUkern_st;
import org.bytedeco.cuda.cudart.CUlib_st;

/** The compiled kernels, loaded for one scope. */
final class Library {
  private final CUlib_st handle = new CUlib_st();
  private final Map<String, CUkern_st> kernels = new ConcurrentHashMap<>();

  Library(byte[] cubin, Handles owner) {
    // Loading may be put off until a kernel is used, so the code stays where it is.
    Block code = NativeMemory.allocate(cubin.length / Float.BYTES + 1);
    owner.own(code.release());
    NativeMemory.view(code.address(), cubin.length).put(cubin);
    int[] none = null;
    Status.cuda(
        cudaLibraryLoadData(handle, Stream.at(code.address()), none, null, 0, none, null, 0),
        "cudaLibraryLoadData");
    owner.own(() -> Status.cuda(cudaLibraryUnload(handle), "cudaLibraryUnload"));
  }

  CUkern_st kernel(String name) {
    return kernels.computeIfAbsent(name, this::find);
  }

  private CUkern_st find(String name) {
    CUkern_st kernel = new CUkern_st();
    Status.cuda(cudaLibraryGetKernel(kernel, handle, name), "cudaLibraryGetKernel of " + name);
    return kernel;
  }
}
