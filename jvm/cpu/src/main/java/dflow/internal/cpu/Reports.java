package dflow.internal.cpu;

import dflow.internal.backend.Kernels;
import dflow.internal.cpu.onednn.Primitive;

/** Says what a primitive is, for {@code explain}. */
final class Reports {
  private Reports() {}

  static void send(Kernels.Listener listener, Primitive primitive, long nanos) {
    if (primitive.recipe() instanceof Matmul matmul) {
      listener.ran("matmul", primitive.implementation(), matmul.weights().tag("ab"), nanos);
    } else {
      listener.ran("reorder", primitive.implementation(), primitive.layout(1).tag("ab"), nanos);
    }
  }
}
