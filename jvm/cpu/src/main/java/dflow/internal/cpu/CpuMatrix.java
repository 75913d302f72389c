package dflow.internal.cpu;

import dflow.internal.backend.Kernels;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Tensor;
import java.util.List;

/** A matrix with its copies for the kernels and for oneDNN, each made when it is first needed. */
final class CpuMatrix implements Matrix {
  private final Tensor tensor;

  // In each list, the copy for the forward product comes before the one for the backward product.
  private final List<Packed> packed;
  private final List<Slabs> slabs;

  CpuMatrix(CpuBackend backend, Tensor tensor) {
    this.tensor = tensor;
    packed =
        List.of(
            new Packed(
                backend, tensor, false, 1, false, backend.quantizes(tensor.width(), tensor.rows())),
            new Packed(backend, tensor, true, 1, false, false));
    slabs = List.of(new Slabs(backend, tensor, false), new Slabs(backend, tensor, true));
  }

  @Override
  public Tensor tensor() {
    return tensor;
  }

  Packed packed(boolean backward) {
    return packed.get(backward ? 1 : 0);
  }

  Slabs slabs(boolean backward) {
    return slabs.get(backward ? 1 : 0);
  }

  @Override
  public void refresh(Kernels kernels) {
    packed.forEach(copy -> copy.refresh(kernels));
    slabs.forEach(copy -> copy.refresh(kernels));
  }

  @Override
  public void close() {
    packed.forEach(Packed::close);
    slabs.forEach(Slabs::close);
  }
}
