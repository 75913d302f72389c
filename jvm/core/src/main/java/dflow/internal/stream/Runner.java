package dflow.internal.stream;

import dflow.internal.backend.Tensor;
import dflow.internal.engine.Executable;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.graph.Program.StateEntry;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Runs an executable forward, with its state in one array of a {@link StateLayout}. */
public final class Runner {
  /** Each output's rows, one after another, and their lengths, which are null for vectors. */
  public record Outputs(float[][] values, int[][] lengths) {}

  final Program program;
  final StateLayout layout;

  /** The number of values in one row's state. */
  final int size;

  private final Executable executable;

  /** The layout's offset of each entry, in the program's order. */
  private final int[] offsets;

  /** A runner for a layout of the executable's program. */
  public Runner(Executable executable, StateLayout layout) {
    this.executable = executable;
    this.layout = layout;
    program = executable.program();
    size = layout.size();
    offsets =
        program.states().stream()
            .mapToInt(each -> layout.offset(layout.entries().indexOf(each)))
            .toArray();
  }

  /** The lengths of a batch in which each row is one step. */
  public static int[] ones(int rows) {
    int[] lengths = new int[rows];
    Arrays.fill(lengths, 1);
    return lengths;
  }

  /** Room for the state of a batch. */
  public float[] blankState(int rows) {
    return new float[Tensor.checkSize((long) rows * size)];
  }

  /**
   * Runs a feed.
   *
   * @param first the state to start from, or null for the feed's own
   * @param last room for the last state, or null if it is not wanted
   */
  public Outputs run(Feed feed, float[] first, float[] last) {
    int rows = feed.rows();
    int count = program.outputs().size();
    Outputs outputs = new Outputs(new float[count][], new int[count][]);
    executable.run(
        first == null ? feed : new Feed(rows, feed.inputs(), entries(first, rows), null),
        results -> {
          for (int output = 0; output < count; output++) {
            outputs.lengths[output] = results.lengths(output);
            outputs.values[output] = new float[results.size(output)];
            results.readOutput(output, FloatBuffer.wrap(outputs.values[output]));
          }
          for (int entry = 0; last != null && entry < offsets.length; entry++) {
            results.readState(entry, entry(last, rows, entry));
          }
        });
    return outputs;
  }

  private List<FloatBuffer> entries(float[] state, int rows) {
    List<FloatBuffer> entries = new ArrayList<>(offsets.length);
    for (int entry = 0; entry < offsets.length; entry++) {
      entries.add(entry(state, rows, entry));
    }
    return entries;
  }

  private FloatBuffer entry(float[] state, int rows, int position) {
    StateEntry entry = program.states().get(position);
    return FloatBuffer.wrap(state)
        .slice(offsets[position] * rows, entry.depth() * rows * entry.width());
  }
}
