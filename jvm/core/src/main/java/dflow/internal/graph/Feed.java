package dflow.internal.graph;

import dflow.ShapeException;
import java.nio.Buffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.List;

/**
 * A feed: the host data that one call is given.
 *
 * @param inputs in the order of {@link Program#inputs}
 * @param state in the order of {@link Program#states}, with null for an entry that is not given
 * @param dropout null to switch dropout off
 */
public record Feed(int rows, List<Input> inputs, List<FloatBuffer> state, DropoutSeed dropout) {
  /**
   * One input's rows, one after another: numbers or ids.
   *
   * @param lengths null unless the rows are sequences
   * @param paddedTo the steps that each row of numbers takes up, or 0 if there is no padding
   */
  public record Input(FloatBuffer numbers, IntBuffer ids, int[] lengths, int paddedTo) {
    /** Rows with no padding. */
    public Input(FloatBuffer numbers, IntBuffer ids, int[] lengths) {
      this(numbers, ids, lengths, 0);
    }

    /** How many steps or vectors the first rows take up. */
    long extent(int rows) {
      if (lengths == null || paddedTo > 0) {
        return (long) rows * Math.max(1, paddedTo);
      }
      long steps = 0;
      for (int row = 0; row < rows; row++) {
        steps += lengths[row];
      }
      return steps;
    }
  }

  /** The lengths of a batch in which each row is one step. */
  public static int[] ones(int rows) {
    int[] lengths = new int[rows];
    Arrays.fill(lengths, 1);
    return lengths;
  }

  /** Refuses data whose sizes disagree, before any shard is cut from it. */
  public void check(Program program) {
    for (int position = 0; position < inputs.size(); position++) {
      Input input = inputs.get(position);
      int width = program.inputs().get(position).columns();
      checkSize(input.ids == null ? input.numbers : input.ids, input.extent(rows), width);
    }
    for (int position = 0; position < state.size(); position++) {
      Program.StateEntry entry = program.states().get(position);
      checkSize(state.get(position), (long) entry.depth() * rows, entry.width());
    }
  }

  private static void checkSize(Buffer values, long rows, int width) {
    if (values != null && values.limit() != rows * width) {
      throw new ShapeException(
          "Expected %d rows of width %d, got %d values.", rows, width, values.limit());
    }
  }

  /** The length of a row's longest input, which stands for its share of the work. */
  int steps(int row) {
    int steps = 1;
    for (Input input : inputs) {
      steps = input.lengths == null ? steps : Math.max(steps, input.lengths[row]);
    }
    return steps;
  }
}
