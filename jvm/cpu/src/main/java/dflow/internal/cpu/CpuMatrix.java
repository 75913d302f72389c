package dflow.internal.cpu;

import dflow.internal.backend.Kernels;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Tensor;
import java.util.List;

/** A matrix with its packed copies, each made when it is first needed. */
final class CpuMatrix implements Matrix {
  private final Tensor tensor;

  /** The copy for the forward product, and then the one for the backward product. */
  private final List<Packed> packed;

  CpuMatrix(CpuBackend backend, Tensor tensor) {
    this.tensor = tensor;
    Format format = backend.format(tensor.width(), tensor.rows());
    packed =
        List.of(
            new Packed(backend, tensor, false, 1, false, format),
            new Packed(backend, tensor, true, 1, false, format.backward()));
  }

  @Override
  public Tensor tensor() {
    return tensor;
  }

  Packed packed(boolean backward) {
    return packed.get(backward ? 1 : 0);
  }

  @Override
  public void refresh(Kernels kernels) {
    packed.forEach(copy -> copy.refresh(kernels));
  }

  @Override
  public void close() {
    packed.forEach(Packed::close);
  }
}
