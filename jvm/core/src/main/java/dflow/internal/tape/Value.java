package dflow.internal.tape;

import dflow.internal.backend.Tensor;
import java.util.function.Supplier;

/** A tensor in a computation, and the gradient that has reached it. */
public final class Value {
  final Tensor tensor;
  final boolean tracked;
  Tensor gradient;

  /** The rest of the gradient while terms are being added to it, or null. */
  LongSum sum;

  /** Where the gradient is best written, if anywhere; and whether that place is taken. */
  Supplier<Tensor> home;

  boolean homeTaken;

  /** If its rows are another value's in a new order: that value, and the order that restores it. */
  Value unpermuted;

  int[] restoring;

  Value(Tensor tensor, boolean tracked) {
    this.tensor = tensor;
    this.tracked = tracked;
  }

  /** The numbers. */
  public Tensor tensor() {
    return tensor;
  }

  /** Whether the gradient is wanted. */
  public boolean tracked() {
    return tracked;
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
