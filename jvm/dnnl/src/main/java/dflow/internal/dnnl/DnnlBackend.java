package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.dnnl_cpu;
import static org.bytedeco.dnnl.global.dnnl.dnnl_cpu_isa_avx2;
import static org.bytedeco.dnnl.global.dnnl.dnnl_cpu_isa_avx512_core;
import static org.bytedeco.dnnl.global.dnnl.dnnl_engine_create;
import static org.bytedeco.dnnl.global.dnnl.dnnl_engine_destroy;
import static org.bytedeco.dnnl.global.dnnl.dnnl_get_effective_cpu_isa;
import static org.bytedeco.dnnl.global.dnnl.dnnl_version;

import dflow.SetupException;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Block;
import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Tensor;
import java.util.List;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_version_t;

/** The CPU, through oneDNN. */
public final class DnnlBackend implements Backend {
  /** Serves {@code device="cpu"}. */
  public static final class Provider implements Backend.Provider {
    /** For the service loader. */
    public Provider() {}

    @Override
    public String device() {
      return "cpu";
    }

    @Override
    public Backend open(int threads) {
      try {
        return new DnnlBackend(threads);
      } catch (LinkageError error) {
        throw new SetupException(
            "oneDNN did not load. On Linux it needs glibc 2.34, and a writable folder to unpack"
                + " into (~/.javacpp, or the property org.bytedeco.javacpp.cachedir): "
                + error,
            error);
      }
    }
  }

  private final Handles handles = new Handles();
  private final dnnl_engine engine = new dnnl_engine();
  private final int threads;

  private DnnlBackend(int threads) {
    this.threads = threads;
    handles.own(
        dnnl_engine_create(engine, dnnl_cpu, 0), "an engine", () -> dnnl_engine_destroy(engine));
  }

  dnnl_engine engine() {
    return engine;
  }

  @Override
  public String describe() {
    dnnl_version_t version = dnnl_version();
    int found = dnnl_get_effective_cpu_isa();
    String vectors =
        (found & dnnl_cpu_isa_avx512_core) == dnnl_cpu_isa_avx512_core
            ? "AVX-512"
            : (found & dnnl_cpu_isa_avx2) == dnnl_cpu_isa_avx2
                ? "AVX2"
                : "neither AVX2 nor AVX-512";
    return "oneDNN %d.%d.%d, %s, %d threads"
        .formatted(version.major(), version.minor(), version.patch(), vectors, threads);
  }

  @Override
  public Block allocate(int size) {
    return Pages.preferHuge(NativeMemory.allocate(size));
  }

  @Override
  public Kernels openKernels() {
    return new DnnlKernels(new Primitives(this, engine), new OpenMp(threads));
  }

  @Override
  public CellWeights prepare(Cell cell, List<Tensor> parameters) {
    return new DnnlWeights(this, cell, parameters);
  }

  @Override
  public void close() {
    handles.close();
  }
}
