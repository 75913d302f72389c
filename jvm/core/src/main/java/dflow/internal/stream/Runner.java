package dflow.internal.stream;

import dflow.internal.backend.Tensor;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Results;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.graph.Program.StateEntry;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** Runs an executable forward, with its state in one array of a {@link StateLayout}. */
public final class Runner {
  /** Each output's rows, one after another, and their lengths, which are null for vectors. */
  public record Outputs(float[][] values, int[][] lengths) {}

  final Program program;
  final StateLayout layout;

  /** The number of values in one row's state. */
  final int size;

  /**
   * For each slice of each entry, in the program's order: its start in one row's state, and width.
   */
  final int[] slices;

  final Executable executable;

  /** The values of each output in one step of one row. */
  private final int[] widths;

  /** The layout's offset of each entry, in the program's order. */
  private final int[] offsets;

  /** A runner for a layout of the executable's program. */
  public Runner(Executable executable, StateLayout layout) {
    this.executable = executable;
    this.layout = layout;
    program = executable.program();
    size = layout.size();
    widths = program.outputs().stream().mapToInt(Program.Output::stepWidth).toArray();
    offsets =
        program.states().stream()
            .mapToInt(each -> layout.offset(layout.entries().indexOf(each)))
            .toArray();
    slices = new int[2 * program.states().stream().mapToInt(StateEntry::depth).sum()];
    for (int position = 0, at = 0; position < offsets.length; position++) {
      StateEntry entry = program.states().get(position);
      for (int depth = 0; depth < entry.depth(); depth++) {
        slices[at++] = offsets[position] + depth * entry.width();
        slices[at++] = entry.width();
      }
    }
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
    return run(executable::run, feed, first, last);
  }

  /** As {@link #step}, for any number of rows. */
  public float[][] stepMany(Feed feed, float[] first, float[] last) {
    List<FloatBuffer> state =
        first == null ? feed.state() : program.carried(entries(first, feed.rows()));
    return run(new Feed(feed.rows(), feed.inputs(), state, null), null, last).values;
  }

  /** See {@link Executable#classify}. */
  public Outputs classify(Feed feed) {
    return run(executable::classify, feed, null, null);
  }

  private Outputs run(
      BiConsumer<Feed, Consumer<Results>> call, Feed feed, float[] first, float[] last) {
    int rows = feed.rows();
    int count = program.outputs().size();
    Outputs outputs = new Outputs(new float[count][], new int[count][]);
    call.accept(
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

  /**
   * Runs one step of a streamable program, on as many rows as a plan takes, and gives each output.
   *
   * @param first the state to start from, or null for zeros
   * @param last room for the next state
   */
  public float[][] step(List<Feed.Input> inputs, int rows, float[] first, float[] last) {
    float[][] outputs = blankOutputs(rows);
    executable.step(
        1,
        (plan, number) -> {
          Tensor state = plan.start(rows);
          if (first == null) {
            plan.kernels().clear(state);
          } else {
            forEachEntry(state, first, (part, values) -> plan.kernels().upload(values, part));
          }
          forEachEntry(plan.run(inputs), last, plan.kernels()::download);
          for (int output = 0; output < outputs.length; output++) {
            plan.readOutput(output, FloatBuffer.wrap(outputs[output]));
          }
        });
    return outputs;
  }

  /** Room for one step's outputs. */
  float[][] blankOutputs(int rows) {
    float[][] outputs = new float[widths.length][];
    for (int output = 0; output < outputs.length; output++) {
      outputs[output] = new float[Tensor.checkSize((long) rows * widths[output])];
    }
    return outputs;
  }

  /** Pairs each entry of a plan's state with the same entry of an array. */
  private void forEachEntry(Tensor state, float[] array, BiConsumer<Tensor, FloatBuffer> action) {
    for (int entry = 0, offset = state.offset(); entry < offsets.length; entry++) {
      FloatBuffer values = entry(array, state.rows(), entry);
      action.accept(new Tensor(state.block(), offset, 1, values.limit()), values);
      offset += values.limit();
    }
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
