package dflow.internal.cudnn;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.bytedeco.cuda.global.nvrtc.NVRTC_SUCCESS;
import static org.bytedeco.cuda.global.nvrtc.nvrtcCompileProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcCreateProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcDestroyProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetCUBIN;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetCUBINSize;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetProgramLog;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetProgramLogSize;

import dflow.SetupException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.bytedeco.cuda.nvrtc._nvrtcProgram;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.PointerPointer;
import org.bytedeco.javacpp.SizeTPointer;

/** Compiles CUDA with NVRTC: each source once in a process, after common.cu. */
final class Compiler {
  private record Job(int capability, String source) {}

  private static final Map<Job, byte[]> CUBINS = new ConcurrentHashMap<>();

  private Compiler() {}

  /** Machine code and not PTX, which a driver older than the compiler would refuse. */
  static byte[] cubin(int capability, String source) {
    return CUBINS.computeIfAbsent(new Job(capability, source), Compiler::compile);
  }

  /** The text of a file beside this class. */
  static String file(String name) {
    try (InputStream file = Compiler.class.getResourceAsStream(name)) {
      return new String(file.readAllBytes(), UTF_8);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static byte[] compile(Job job) {
    _nvrtcProgram program = new _nvrtcProgram();
    try (BytePointer source = new BytePointer(file("common.cu") + job.source);
        BytePointer name = new BytePointer("dflow.cu")) {
      PointerPointer<?> none = null;
      Status.nvrtc(nvrtcCreateProgram(program, source, name, 0, none, none), "nvrtcCreateProgram");
    }
    String target = "sm_" + job.capability;
    try (PointerPointer<?> options = new PointerPointer<>("--gpu-architecture=" + target);
        SizeTPointer size = new SizeTPointer(1)) {
      if (nvrtcCompileProgram(program, 1, options) != NVRTC_SUCCESS) {
        Status.nvrtc(nvrtcGetProgramLogSize(program, size), "nvrtcGetProgramLogSize");
        byte[] log = new byte[(int) size.get()];
        Status.nvrtc(nvrtcGetProgramLog(program, log), "nvrtcGetProgramLog");
        throw new SetupException(
            ("device='cuda' could not compile its kernels for %s. If the GPU is newer than NVRTC,"
                    + " run pip install --upgrade nvidia-cuda-nvrtc. NVRTC said: %s")
                .formatted(target, new String(log, UTF_8).trim()),
            null);
      }
      Status.nvrtc(nvrtcGetCUBINSize(program, size), "nvrtcGetCUBINSize");
      byte[] cubin = new byte[(int) size.get()];
      Status.nvrtc(nvrtcGetCUBIN(program, cubin), "nvrtcGetCUBIN");
      return cubin;
    } finally {
      Status.nvrtc(nvrtcDestroyProgram(program), "nvrtcDestroyProgram");
    }
  }
}
