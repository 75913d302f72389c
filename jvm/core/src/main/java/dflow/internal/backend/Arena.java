package dflow.internal.backend;

import java.util.ArrayList;
import java.util.List;

/** Hands out tensors that all die together. One thread uses it at a time. */
public final class Arena implements AutoCloseable {
  /** In floats: a cache line. */
  private static final int ALIGNMENT = 16;

  private static final int SMALLEST_BLOCK = 1 << 14;

  /** A point in an arena's use. */
  public record Mark(Block block, int used, long handedOut) {}

  private final Backend backend;
  private final List<Block> blocks = new ArrayList<>();
  private Block current;
  private int used;
  private long handedOut;

  /** An arena that holds nothing yet. */
  public Arena(Backend backend) {
    this.backend = backend;
  }

  /** An uninitialised tensor. */
  public Tensor allocate(long rows, int width) {
    int size = Tensor.checkSize(rows * width);
    int padded = (size + ALIGNMENT - 1) & -ALIGNMENT;
    if (current == null || padded > current.size() - used) {
      grow(Math.max(padded, SMALLEST_BLOCK));
    }
    Tensor tensor = new Tensor(current, used, (int) rows, width);
    used += padded;
    handedOut += padded;
    return tensor;
  }

  /** An uninitialised tensor of the same shape as {@code model}. */
  public Tensor like(Tensor model) {
    return allocate(model.rows(), model.width());
  }

  /** The present point, to {@link #rewind} to. */
  public Mark mark() {
    return new Mark(current, used, handedOut);
  }

  /**
   * Forgets the tensors made since the mark. If they spread over blocks, adds one that holds them
   * all.
   */
  public void rewind(Mark mark) {
    if (current == mark.block) {
      used = mark.used;
    } else {
      grow((int) Math.min(handedOut - mark.handedOut, Tensor.MAX_SIZE));
    }
  }

  /** Forgets every tensor, and keeps one block big enough to hold them all next time. */
  public void reset() {
    if (blocks.size() > 1) {
      long total = used - current.size();
      for (Block block : blocks) {
        total += block.size();
      }
      close();
      grow((int) Math.min(total, Tensor.MAX_SIZE));
    }
    used = 0;
  }

  @Override
  public void close() {
    for (int index = blocks.size() - 1; index >= 0; index--) {
      blocks.remove(index).release().run();
    }
    current = null;
  }

  private void grow(int size) {
    current = backend.allocate(size);
    blocks.add(current);
    used = 0;
  }
}
