package dflow.internal.tape;

import dflow.internal.backend.Sweep.Run;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntBinaryOperator;

/**
 * Where each step of each sequence lies in a packed tensor: time-major, longest sequence first,
 * with no padding. Equal lengths give equal packings. "Row" always means the caller's row.
 */
public final class Packing {
  private final int[] lengths;
  private final Permutation sorting;
  private final int[] stepStarts;
  private final List<Run> runs = new ArrayList<>();
  private Permutation fromRows;
  private Permutation reversal;

  /** The packing of sequences with these lengths. */
  public Packing(int[] lengths) {
    this(lengths, longestFirst(lengths));
  }

  private Packing(int[] lengths, Permutation sorting) {
    this.lengths = lengths;
    this.sorting = sorting;
    int[] order = sorting.index();
    stepStarts = new int[order.length == 0 ? 1 : lengths[order[0]] + 1];
    int step = 0;
    for (int live = order.length; live > 0; live--) {
      int end = lengths[order[live - 1]];
      if (end > step) {
        runs.add(new Run(stepStarts[step], end - step, live));
      }
      for (; step < end; step++) {
        stepStarts[step + 1] = stepStarts[step] + live;
      }
    }
  }

  private static Permutation longestFirst(int[] lengths) {
    long[] keys = new long[lengths.length];
    long tokens = 0;
    for (int row = 0; row < lengths.length; row++) {
      keys[row] = (long) -lengths[row] << 32 | row;
      tokens += lengths[row];
    }
    Tensor.checkSize(tokens);
    Arrays.sort(keys);
    int[] order = new int[lengths.length];
    for (int rank = 0; rank < order.length; rank++) {
      order[rank] = (int) keys[rank];
    }
    return Permutation.of(order);
  }

  /** The packing of the steps from {@code first} that hold about so many tokens: one at least. */
  Packing window(int first, int tokens) {
    // A short window at the end would read all the weights for little.
    if (first == 0 && tokens() < 2L * tokens) {
      return this;
    }
    int end = tokens() - stepStarts[first] < 2L * tokens ? steps() : first + 1;
    while (end < steps() && stepStarts[end + 1] - stepStarts[first] <= tokens) {
      end++;
    }
    int[] inside = new int[lengths.length];
    for (int row = 0; row < inside.length; row++) {
      inside[row] = Math.max(0, Math.min(lengths[row], end) - first);
    }
    return new Packing(inside, sorting);
  }

  /** The packing in which each row comes so many times in turn, and so does each token. */
  public Packing repeated(int times) {
    int[] each = new int[Tensor.checkSize((long) lengths.length * times)];
    Arrays.setAll(each, row -> lengths[row / times]);
    return new Packing(each);
  }

  /** The length of the longest sequence. */
  public int steps() {
    return stepStarts.length - 1;
  }

  /** The length of each row. Do not change it. */
  public int[] lengths() {
    return lengths;
  }

  /** The number of sequences. */
  public int rows() {
    return lengths.length;
  }

  /** The number of real steps in all sequences. */
  public int tokens() {
    return stepStarts[stepStarts.length - 1];
  }

  /** The dense blocks, in time order. */
  public List<Run> runs() {
    return runs;
  }

  /** The packed position of a step, or -1 if the row has no such step. */
  public int position(int row, int step) {
    return step < 0 || step >= lengths[row] ? -1 : stepStarts[step] + sorting.inverseIndex()[row];
  }

  /** A function of row and step, at each packed position. */
  public int[] map(IntBinaryOperator function) {
    int[] order = sorting.index();
    int[] result = new int[tokens()];
    for (int step = 0; step + 1 < stepStarts.length; step++) {
      for (int token = stepStarts[step]; token < stepStarts[step + 1]; token++) {
        result[token] = function.applyAsInt(order[token - stepStarts[step]], step);
      }
    }
    return result;
  }

  /** The packed position of each step of a batch that is padded to so many steps, or -1. */
  public int[] padded(int steps) {
    int[] index = new int[lengths.length * steps];
    Arrays.fill(index, -1);
    for (int row = 0; row < lengths.length; row++) {
      int rank = sorting.inverseIndex()[row];
      for (int step = 0; step < lengths[row]; step++) {
        index[row * steps + step] = stepStarts[step] + rank;
      }
    }
    return index;
  }

  /** The row of each packed position. */
  public int[] rowOfToken() {
    return map((row, step) -> row);
  }

  /** Puts one vector for each row in the order of the packing, longest sequence first. */
  public Permutation sorting() {
    return sorting;
  }

  /** Packs sequences that are stored one after another. */
  public Permutation fromRows() {
    if (fromRows == null) {
      int[] starts = new int[lengths.length];
      for (int row = 1; row < lengths.length; row++) {
        starts[row] = starts[row - 1] + lengths[row - 1];
      }
      fromRows = Permutation.of(map((row, step) -> starts[row] + step));
    }
    return fromRows;
  }

  /** Reverses each sequence within its own length. */
  public Permutation reversal() {
    if (reversal == null) {
      reversal = Permutation.of(map((row, step) -> position(row, lengths[row] - 1 - step)));
    }
    return reversal;
  }
}
