package dflow.internal.backend;

/** What one running call needs for itself: the operations, and room for their results. */
public record Lane(Kernels kernels, Arena arena) {
  /** A tensor of zeros. */
  public Tensor zeros(long rows, int width) {
    Tensor result = arena.allocate(rows, width);
    kernels.clear(result);
    return result;
  }

  /** A copy of a tensor. */
  public Tensor copy(Tensor source) {
    Tensor result = arena.like(source);
    kernels.copy(source, result);
    return result;
  }
}
