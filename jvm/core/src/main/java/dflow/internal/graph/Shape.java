package dflow.internal.graph;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * What is known of a node's output before any data comes. The engine holds each row or step flat.
 *
 * @param dims the shape of the array in each row or step; for ids, how many different ones there
 *     are
 * @param backward the flat columns that were computed from the last step to the first
 */
public record Shape(Level level, boolean ids, List<Integer> dims, BitSet backward) {
  /** What a value varies with: nothing, as a parameter does; the row; or the row and the step. */
  public enum Level {
    FIXED,
    VECTOR,
    SEQUENCE;

    Level with(Level other) {
      return compareTo(other) < 0 ? other : this;
    }
  }

  static Shape numbers(Level level, List<Integer> dims) {
    return new Shape(level, false, dims, new BitSet());
  }

  /** Whether each row has steps. */
  public boolean sequence() {
    return level == Level.SEQUENCE;
  }

  boolean fixed() {
    return level == Level.FIXED;
  }

  /** The number of values in a row or step. */
  public int width() {
    int width = 1;
    for (int size : dims) {
      width *= size;
    }
    return width;
  }

  /** The size of the last axis, on which layers work. */
  public int last() {
    return dims.get(dims.size() - 1);
  }

  /** How many positions the other axes have. */
  public int leading() {
    return width() / last();
  }

  /** The same with a last axis of another size. */
  Shape withLast(int size) {
    List<Integer> changed = new ArrayList<>(dims);
    changed.set(dims.size() - 1, size);
    return numbers(level, changed);
  }

  /** The same at another level. */
  public Shape withLevel(Level other) {
    return new Shape(other, ids, dims, backward);
  }

  Shape withBackward(BitSet columns) {
    return new Shape(level, ids, dims, columns);
  }
}
