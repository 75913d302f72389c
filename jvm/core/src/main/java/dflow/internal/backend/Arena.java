package dflow.internal.backend;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/** Hands out tensors that all die together. One thread uses it at a time. */
public final class Arena implements AutoCloseable {
  /** In floats: a cache line. */
  private static final int ALIGNMENT = 16;

  private static final int SMALLEST_BLOCK = 1 << 14;

  /** A point in an arena's use. */
  public record Mark(Block block, int used, long handedOut) {}

  /** A block and its floats, which may be more than a block can count. */
  private record Region(Block block, long size) {}

  private final Backend backend;
  private final List<Region> regions = new ArrayList<>();

  /** What earlier calls needed and this one has not yet, in the order of their use. */
  private final Deque<Region> spares = new ArrayDeque<>();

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

  /** The address of uninitialised floats, which may be more than a tensor holds. */
  public long allocateOpaque(long size) {
    if (size <= Tensor.MAX_SIZE) {
      return allocate(size, 1).address();
    }
    grow(size);
    used = current.size();
    return current.address();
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
      grow(Math.min(handedOut - mark.handedOut, Tensor.MAX_SIZE));
    }
  }

  /** Forgets every tensor, and keeps room for them all: one block, if a block can be so large. */
  public void reset() {
    if (regions.size() > 1 || !spares.isEmpty()) {
      long total = regions.stream().mapToLong(Region::size).sum();
      total -= current == null ? 0 : current.size() - used;
      if (total <= Tensor.MAX_SIZE && spares.isEmpty()) {
        close();
        grow(total);
      } else {
        while (!regions.isEmpty()) {
          spares.push(regions.remove(regions.size() - 1));
        }
        current = null;
      }
    }
    used = 0;
  }

  @Override
  public void close() {
    releaseSpares();
    while (!regions.isEmpty()) {
      regions.remove(regions.size() - 1).block.release().run();
    }
    current = null;
  }

  private void grow(long size) {
    Region region = takeSpare(size);
    if (region == null) {
      boolean fits = size <= Tensor.MAX_SIZE;
      region = new Region(fits ? backend.allocate((int) size) : backend.allocateOpaque(size), size);
    }
    regions.add(region);
    current = region.block;
    used = 0;
  }

  /** The first spare that is large enough. If none is, they are all outgrown, and are freed. */
  private Region takeSpare(long size) {
    for (Region spare : spares) {
      if (spare.size >= size) {
        spares.removeIf(other -> other == spare);
        return spare;
      }
    }
    releaseSpares();
    return null;
  }

  private void releaseSpares() {
    while (!spares.isEmpty()) {
      spares.pop().block.release().run();
    }
  }
}
