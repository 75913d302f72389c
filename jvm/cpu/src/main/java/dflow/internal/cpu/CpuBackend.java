package dflow.internal.cpu;

import static org.bytedeco.dnnl.global.dnnl.dnnl_cpu;
import static org.bytedeco.dnnl.global.dnnl.dnnl_engine_create;
import static org.bytedeco.dnnl.global.dnnl.dnnl_engine_destroy;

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
import java.util.List;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;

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
        KernelLibrary.find(); // Before JavaCPP fails, with an error that says less.
        Loader.load(Pointer.class);
        Native.load();
      } catch (LinkageError error) {
        throw unloaded(error);
      }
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
      return new CpuBackend(threads, precision, new Plans());
    }
  }

  private static final int HUGE_PAGES_FROM = 1 << 20;

  private final Handles handles = new Handles();
  private final int threads;
  private final Precision precision;
  private final Plans plans;
  private dnnl_engine engine;

  /** Takes any precision, even one that this CPU would be slow in. */
  public CpuBackend(int threads, Precision precision, Plans plans) {
    if (precision == Precision.BFLOAT16) {
      Cpu.startAmx();
    }
    this.threads = threads;
    this.precision = precision;
    this.plans = plans;
  }

  static SetupException unloaded(Throwable error) {
    return new SetupException(
        "The CPU's native libraries did not load. On Linux they need glibc 2.34, and 100 MB in"
            + " a folder that may hold programs. The property org.bytedeco.javacpp.cachedir"
            + " names it, now "
            + System.getProperty("org.bytedeco.javacpp.cachedir")
            + ": "
            + error,
        error);
  }

  int threads() {
    return threads;
  }

  /**
   * What the products with a matrix are rounded to. A narrow one would gain no speed, and in int8
   * the sums of a very deep one could overflow.
   */
  Format format(int inputs, int outputs) {
    if (Math.min(inputs, outputs) < 16) {
      return Format.FLOAT32;
    }
    return switch (precision) {
      case INT8 -> inputs <= 1 << 16 ? Format.INT8 : Format.FLOAT32;
      case BFLOAT16 -> Format.BFLOAT16;
      default -> Format.FLOAT32;
    };
  }

  @Override
  public boolean trains() {
    return precision != Precision.INT8;
  }

  Plans plans() {
    return plans;
  }

  /** oneDNN's engine, which closes with this. */
  public synchronized dnnl_engine engine() {
    if (engine == null) {
      OneDnn.load();
      dnnl_engine made = new dnnl_engine();
      handles.own(
          dnnl_engine_create(made, dnnl_cpu, 0), "an engine", () -> dnnl_engine_destroy(made));
      engine = made;
    }
    return engine;
  }

  /** Does work on the {@link #engine}, in which oneDNN uses as many threads as this backend may. */
  public void withOwnThreads(Runnable work) {
    OpenMp.with(Math.min(threads, Threads.CORES), work);
  }

  /** Zeroes a tensor from any thread, with no workspace. */
  public void clear(Tensor result) {
    try (Commands commands = new Commands(this, new Threads(1, plans))) {
      new Rows(commands).clear(result);
    }
  }

  @Override
  public String describe() {
    return "oneDNN %s and %s, %s, %d threads"
        .formatted(OneDnn.load(), Native.NAME, Cpu.describe(), threads);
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
    return new CpuKernels(this);
  }

  @Override
  public int shards(Load load) {
    return plans.shards(load, threads);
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
  public synchronized void close() {
    handles.close();
  }
}
