package dflow.internal.dnnl;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Tensor;
import java.util.concurrent.atomic.AtomicReferenceArray;

/** A matrix with its copies in oneDNN's blocked layout, each made when it is first needed. */
final class DnnlMatrix implements Matrix {
  /** A copy, and the reorder that fills it. */
  record Packed(Reorder reorder, Tensor tensor) {}

  private final Tensor tensor;
  private final Arena arena;

  /** The copy for the forward product, then the one for the backward product. */
  private final AtomicReferenceArray<Packed> copies = new AtomicReferenceArray<>(2);

  DnnlMatrix(Backend backend, Tensor tensor) {
    this.tensor = tensor;
    arena = new Arena(backend);
  }

  @Override
  public Tensor tensor() {
    return tensor;
  }

  Packed packed(Products products, boolean backward) {
    Packed copy = copies.get(backward ? 1 : 0);
    return copy == null ? pack(products, backward) : copy;
  }

  private synchronized Packed pack(Products products, boolean backward) {
    if (copies.get(backward ? 1 : 0) == null) {
      Reorder reorder = products.packing(tensor, backward);
      Packed copy = new Packed(reorder, arena.allocate(reorder.to().size(), 1));
      products.pack(tensor, copy);
      copies.set(backward ? 1 : 0, copy);
    }
    return copies.get(backward ? 1 : 0);
  }

  @Override
  public void refresh(Kernels kernels) {
    for (int index = 0; index < copies.length(); index++) {
      if (copies.get(index) != null) {
        ((DnnlKernels) kernels).products.pack(tensor, copies.get(index));
      }
    }
  }

  @Override
  public void close() {
    arena.close();
  }
}
