package dflow.internal.cpu;

import static org.bytedeco.dnnl.global.dnnl.dnnl_cpu;
import static org.bytedeco.dnnl.global.dnnl.dnnl_engine_create;
import static org.bytedeco.dnnl.global.dnnl.dnnl_engine_destroy;
import static org.bytedeco.dnnl.global.dnnl.dnnl_version;

import dflow.SetupException;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Block;
import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Load;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.onednn.Handles;
import java.util.List;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_version_t;

/** The CPU, through dflow's own kernels and oneDNN. */
public final class CpuBackend implements Backend {
  /** Serves {@code device="cpu"}. */
  public static final class Provider implements Backend.Provider {
    /** For the service loader. */
    public Provider() {}

    @Override
    public String device() {
      return "cpu";
    }

    @Override
    public Backend open(int threads, Precision precision) {
      try {
        KernelLibrary.find(); // Before oneDNN fails, with an error that says less.
        return new CpuBackend(threads, precision, new Plans());
      } catch (LinkageError error) {
        throw new SetupException(
            "The CPU's native libraries did not load. On Linux they need glibc 2.34, and 100 MB in"
                + " a folder that may hold programs. The property org.bytedeco.javacpp.cachedir"
                + " names it, now "
                + System.getProperty("org.bytedeco.javacpp.cachedir")
                + ": "
                + error,
            error);
      }
    }
  }

  private static final int HUGE_PAGES_FROM = 1 << 20;

  private final Handles handles = new Handles();
  private final dnnl_engine engine = new dnnl_engine();
  private final int threads;
  private final Precision precision;
  private final Plans plans;

  /** Refuses a precision that this CPU does not have. */
  public CpuBackend(int threads, Precision precision, Plans plans) {
    if (precision == Precision.TF32) {
      throw new SetupException(
          "The precision tf32 needs device='cuda'. On the CPU, use float32.", null);
    }
    if (precision == Precision.BFLOAT16 && !Cpu.hasBfloat16()) {
      throw new SetupException(
          "The precision bfloat16 needs a CPU with AVX512-BF16, such as AMD's since Zen 4 or"
              + " Intel's Xeons since Sapphire Rapids. This one has "
              + Cpu.describe()
              + ". Use float32.",
          null);
    }
    Native.load();
    this.threads = threads;
    this.precision = precision;
    this.plans = plans;
    handles.own(
        dnnl_engine_create(engine, dnnl_cpu, 0), "an engine", () -> dnnl_engine_destroy(engine));
  }

  int threads() {
    return threads;
  }

  /**
   * Whether a matrix is rounded to int8. A narrow one would gain no speed, and the sums of a very
   * deep one could overflow.
   */
  boolean quantizes(int inputs, int outputs) {
    return precision == Precision.INT8 && Math.min(inputs, outputs) >= 16 && inputs <= 1 << 16;
  }

  @Override
  public boolean trains() {
    return precision != Precision.INT8;
  }

  Plans plans() {
    return plans;
  }

  /** oneDNN's engine, which closes with this. */
  public dnnl_engine engine() {
    return engine;
  }

  /** Zeroes a tensor from any thread, with no workspace. */
  public void clear(Tensor result) {
    try (Commands commands = new Commands(this, new Threads(1, plans))) {
      new Rows(commands).clear(result);
    }
  }

  @Override
  public String describe() {
    dnnl_version_t version = dnnl_version();
    return "oneDNN %d.%d.%d and %s, %s, %d threads"
        .formatted(
            version.major(),
            version.minor(),
            version.patch(),
            Native.NAME,
            Cpu.describe(),
            threads);
  }

  @Override
  public Block allocate(int size) {
    return allocateOpaque(size);
  }

  @Override
  public Block allocateOpaque(long size) {
    return NativeMemory.allocate(size, CpuBackend::advise);
  }

  /** Asks for huge pages for a large block, since every step strides through all the weights. */
  private static void advise(Block block) {
    if (block.size() >= HUGE_PAGES_FROM) {
      Native.preferHugePages(block.address(), (long) block.size() * Float.BYTES);
    }
  }

  @Override
  public Kernels openKernels() {
    return new CpuKernels(this, precision);
  }

  @Override
  public int shards(Load load) {
    return plans.shards(load, threads, precision != Precision.BFLOAT16);
  }

  @Override
  public Matrix prepare(Tensor weights) {
    return new CpuMatrix(this, weights);
  }

  @Override
  public CellWeights prepare(Cell cell, List<Tensor> parameters) {
    return new PackedCell(this, cell, parameters);
  }

  @Override
  public void close() {
    handles.close();
  }
}
