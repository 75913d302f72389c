package dflow.internal.tape;

import dflow.internal.backend.Tensor;

/** A tensor in a computation, and the gradient that has reached it. */
public final class Value {
  final Tensor tensor;
  final boolean tracked;
  Tensor gradient;

  Value(Tensor tensor, boolean tracked) {
    this.tensor = tensor;
    this.tracked = tracked;
  }

  /** The numbers. */
  public Tensor tensor() {
    return tensor;
  }

  /** The gradient after a backward pass, or null if none reached this value. */
  public Tensor gradient() {
    return gradient;
  }

  /** The number of rows. */
  public int rows() {
    return tensor.rows();
  }

  /** The number of columns. */
  public int width() {
    return tensor.width();
  }
}
