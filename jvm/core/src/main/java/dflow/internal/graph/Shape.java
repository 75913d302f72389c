package dflow.internal.graph;

import java.util.BitSet;

/**
 * What is known of a node's output before any data comes.
 *
 * @param width the number of columns or, for ids, how many different ones there are
 * @param backward the columns that were computed from the last step to the first
 */
public record Shape(boolean sequence, boolean ids, int width, BitSet backward) {
  static Shape numbers(boolean sequence, int width) {
    return new Shape(sequence, false, width, new BitSet());
  }

  Shape withBackward(BitSet columns) {
    return new Shape(sequence, ids, width, columns);
  }
}
