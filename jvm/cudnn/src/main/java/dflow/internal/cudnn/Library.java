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
  record Kernel(String name, CUkern_st handle) {}

  private final int capability;
  private final Handles modules;
  private final CUlib_st standard;
  private final Map<String, Kernel> byName = new ConcurrentHashMap<>();
  private final Map<String, Kernel> bySource = new ConcurrentHashMap<>();

  Library(int capability, Handles owner) {
    this.capability = capability;
    modules = owner.branch();
    owner.own(modules::close);
    standard =
        load(
            Compiler.file("kernels.cu")
                + Compiler.file("attention.cu")
                + Compiler.file("training.cu"));
  }

  /** A kernel of kernels.cu, attention.cu or training.cu. */
  Kernel kernel(String name) {
    return byName.computeIfAbsent(name, key -> find(standard, name));
  }

  /** The one kernel of some source code, which is compiled if it is new. */
  Kernel kernel(String name, String source) {
    return bySource.computeIfAbsent(source, key -> find(load(source), name));
  }

  private synchronized CUlib_st load(String source) {
    byte[] cubin = Compiler.cubin(capability, source);
    // Loading may be put off until a kernel is used, so the code stays where it is.
    Block code = NativeMemory.allocate(cubin.length / Float.BYTES + 1);
    modules.own(code.release());
    NativeMemory.view(code.address(), cubin.length).put(cubin);
    CUlib_st module = new CUlib_st();
    int[] none = null;
    Status.cuda(
        cudaLibraryLoadData(module, Stream.at(code.address()), none, null, 0, none, null, 0),
        "cudaLibraryLoadData");
    modules.own(() -> Status.cuda(cudaLibraryUnload(module), "cudaLibraryUnload"));
    return module;
  }

  private static Kernel find(CUlib_st module, String name) {
    CUkern_st kernel = new CUkern_st();
    Status.cuda(cudaLibraryGetKernel(kernel, module, name), "cudaLibraryGetKernel of " + name);
    return new Kernel(name, kernel);
  }
}
