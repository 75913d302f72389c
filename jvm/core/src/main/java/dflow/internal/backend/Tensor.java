package dflow.internal.backend;

import dflow.ShapeException;
import java.util.Objects;

/** A dense row-major float32 matrix inside a block. Every value in the engine has this form. */
public record Tensor(Block block, int offset, int rows, int width) {
  /** The most values in one tensor: its bytes must fit in one Java buffer. */
  public static final int MAX_SIZE = 500_000_000;

  /** Refuses a tensor that reaches outside its block. */
  public Tensor {
    Objects.checkFromIndexSize(offset, (long) rows * width, block.size());
  }

  /** {@code size} as an int, unless it is past the limit. */
  public static int checkSize(long size) {
    if (size < 0 || size > MAX_SIZE) {
      throw new ShapeException(
          "This call needs an array of %,d values, and the limit is %,d. Use a smaller batch or"
              + " shorter sequences.",
          size, MAX_SIZE);
    }
    return (int) size;
  }

  /** The number of values. */
  public int size() {
    return rows * width;
  }

  /** The address of the first value. */
  public long address() {
    return block.address() + (long) offset * Float.BYTES;
  }

  /** A view of {@code count} rows. */
  public Tensor slice(int start, int count) {
    Objects.checkFromIndexSize(start, count, rows);
    return new Tensor(block, offset + start * width, count, width);
  }

  /** A view of the same values in rows of another width. */
  public Tensor reshape(int newWidth) {
    return new Tensor(block, offset, size() / newWidth, newWidth);
  }
}
