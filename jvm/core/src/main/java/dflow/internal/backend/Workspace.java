package dflow.internal.backend;

import java.util.List;

/** What one running call needs for itself: the operations, and room for their results. */
public record Workspace(Kernels kernels, Arena arena) {
  /** A tensor of zeros. */
  public Tensor zeros(long rows, int width) {
    Tensor result = arena.allocate(rows, width);
    kernels.clear(result);
    return result;
  }

  /** Tensors of one width, one below another: a view if they already lie so. */
  public Tensor stack(List<Tensor> parts) {
    Tensor first = parts.get(0);
    boolean adjacent = true;
    long rows = 0;
    for (Tensor part : parts) {
      adjacent &=
          part.block() == first.block() && part.offset() == first.offset() + rows * first.width();
      rows += part.rows();
    }
    if (adjacent) {
      return new Tensor(first.block(), first.offset(), (int) rows, first.width());
    }
    Tensor result = arena.allocate(rows, first.width());
    int row = 0;
    for (Tensor part : parts) {
      kernels.copy(part, result.slice(row, part.rows()));
      row += part.rows();
    }
    return result;
  }

  /** A copy of a tensor. */
  public Tensor copy(Tensor source) {
    Tensor result = arena.like(source);
    kernels.copy(source, result);
    return result;
  }
}
