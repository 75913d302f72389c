package dflow.internal.cudnn;

import dflow.DflowException;
import dflow.SetupException;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Block;
import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Load;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Tensor;
import java.util.List;

/** An NVIDIA GPU, through cuDNN, cuBLAS and dflow's own kernels. */
final class CudaBackend implements Backend {
  /** cuBLAS reads a parameter where it lies. */
  private record InPlace(Tensor tensor) implements Matrix {
    @Override
    public void refresh(Kernels kernels) {}

    @Override
    public void close() {}
  }

  private final Gpu gpu;
  private final Precision precision;
  private final Handles handles;
  private final Library library;
  private final Stream stream;

  /** The GPU to go back to after closing. */
  private int otherGpu;

  private CudaBackend(Gpu gpu, Precision precision, Handles handles) {
    this.gpu = gpu;
    this.precision = precision;
    this.handles = handles;
    handles.own(() -> Gpu.leave(otherGpu));
    library = new Library(gpu.capability(), handles);
    stream = new Stream(handles);
    handles.own(() -> otherGpu = Gpu.enter());
  }

  static Backend open(Precision precision) {
    Presets.load();
    Gpu gpu = Gpu.find(precision);
    Handles handles = new Handles();
    try {
      return handles.build(() -> Gpu.visit(() -> new CudaBackend(gpu, precision, handles)));
    } catch (SetupException error) {
      throw error;
    } catch (DflowException error) {
      throw new SetupException(
          "device='cuda' found a GPU but could not use it. See nvidia-smi for who holds it. "
              + error.getMessage(),
          error);
    }
  }

  @Override
  public String describe() {
    return gpu.description();
  }

  @Override
  public Block allocate(int size) {
    return allocateOpaque(size);
  }

  @Override
  public Block allocateOpaque(long size) {
    Handles owner = handles.branch();
    long address = stream.allocate(Transfers.bytes(size), owner);
    return new Block(address, (int) Math.min(size, Integer.MAX_VALUE), null, owner::close);
  }

  @Override
  public Kernels openKernels() {
    Handles owner = handles.branch();
    return owner.build(() -> Gpu.visit(() -> new CudaKernels(stream, library, precision, owner)));
  }

  @Override
  public int shards(Load load) {
    return 1;
  }

  @Override
  public CellWeights prepare(Cell cell, List<Tensor> parameters) {
    return new CudnnCell(cell, parameters, handles.branch());
  }

  @Override
  public Matrix prepare(Tensor weights) {
    return new InPlace(weights);
  }

  @Override
  public void close() {
    handles.close();
    handles.report();
  }
}
