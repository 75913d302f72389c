package dflow.internal.stream;

import dflow.BadEventException;
import dflow.internal.Arguments;
import dflow.internal.backend.Tensor;
import dflow.internal.engine.StepPlan;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Steps the events of one call. Round {@code n} has each key's event number {@code n}, so no round
 * has a key twice. Threads share each round, and step their part of it in a few batches.
 */
public final class Rounds {
  /** Batches of this size stay in the cache. */
  private static final int MAX_ROWS = 96;

  private final Runner runner;
  private final Feed events;
  private final float[][] states;
  private final float[][] backups;
  private final boolean[] backedUp;
  private final float[][] outputs;

  /** Where to mark the events that make their state overflow, or null to fail at the first. */
  private final boolean[] overflowed;

  private Rounds(
      Runner runner, Feed events, float[][] states, float[][] backups, boolean[] overflowed) {
    this.overflowed = overflowed;
    this.runner = runner;
    this.events = events;
    this.states = states;
    this.backups = backups;
    backedUp = new boolean[states.length];
    outputs = runner.blankOutputs(events.rows());
  }

  /**
   * Gives each output, with a row for each event.
   *
   * @param rounds for each event, how many of its key came before it
   * @param states for each event, its key's, which is changed in place
   * @param backups for each event, null or room to keep its state, which a failure then puts back
   */
  static float[][] run(
      Runner runner, Feed events, int[] rounds, float[][] states, float[][] backups) {
    // A counting sort. Each round's end is the next one's start until its events are placed.
    int[] ends = new int[rounds.length + 1];
    for (int round : rounds) {
      ends[round + 1]++;
    }
    for (int round = 1; round < ends.length; round++) {
      ends[round] += ends[round - 1];
    }
    int[] order = new int[rounds.length];
    for (int event = 0; event < order.length; event++) {
      order[ends[rounds[event]]++] = event;
    }
    Rounds call = new Rounds(runner, events, states, backups, null);
    try {
      for (int round = 0, start = 0; start < order.length; start = ends[round++]) {
        call.round(order, start, ends[round] - start);
      }
    } catch (RuntimeException | Error failure) {
      call.undo();
      throw failure;
    }
    return call.outputs;
  }

  /** The same for events of different keys. An overflow is marked, and nothing is put back. */
  public static float[][] runOnce(
      Runner runner, Feed events, float[][] states, boolean[] overflowed) {
    Rounds call = new Rounds(runner, events, states, new float[states.length][], overflowed);
    int[] order = new int[states.length];
    Arrays.setAll(order, event -> event);
    call.round(order, 0, order.length);
    return call.outputs;
  }

  /** What a message says of an event that makes its state overflow. */
  public static String overflow(Runner runner) {
    return "makes its key's state overflow. Scale the data down."
        + (runner.program.inputs().stream().anyMatch(Program.Input::missing)
            ? " If an input's NaN is the cause, replace that with np.where."
            : "");
  }

  private void undo() {
    for (int event = 0; event < states.length; event++) {
      if (backedUp[event]) {
        System.arraycopy(backups[event], 0, states[event], 0, runner.size);
      }
    }
  }

  private void round(int[] order, int start, long count) {
    int shards = runner.executable.stepShards((int) count);
    runner.executable.step(
        shards,
        (plan, shard) -> {
          int next = start + (int) (count * shard / shards);
          int end = start + (int) (count * (shard + 1) / shards);
          for (int left = (end - next + MAX_ROWS - 1) / MAX_ROWS; left > 0; left--) {
            int rows = (end - next) / left;
            step(plan, Arrays.copyOfRange(order, next, next + rows));
            next += rows;
          }
        });
  }

  private void step(StepPlan plan, int[] batch) {
    float[][] own = new float[batch.length][];
    for (int row = 0; row < batch.length; row++) {
      int event = batch[row];
      own[row] = states[event];
      if (backups[event] != null) {
        System.arraycopy(own[row], 0, backups[event], 0, runner.size);
        backedUp[event] = true;
      }
    }
    plan.kernels().gatherStates(own, runner.slices, plan.start(batch.length));
    Tensor next = plan.run(select(batch));
    float[][] values = events.rows() == 1 ? outputs : runner.blankOutputs(batch.length);
    for (int output = 0; output < values.length; output++) {
      plan.readOutput(output, FloatBuffer.wrap(values[output]));
    }
    int overflow = plan.kernels().scatterStates(next, runner.slices, own);
    if (overflow >= 0 && overflowed == null) {
      throw new BadEventException("The event at row %d %s", batch[overflow], overflow(runner));
    }
    for (int row = overflow; overflow >= 0 && row < batch.length; row++) {
      overflowed[batch[row]] = Arguments.firstNotFinite(own[row]) >= 0;
    }
    for (int output = 0; values != outputs && output < outputs.length; output++) {
      int width = values[output].length / batch.length;
      for (int row = 0; row < batch.length; row++) {
        System.arraycopy(values[output], row * width, outputs[output], batch[row] * width, width);
      }
    }
  }

  private List<Feed.Input> select(int[] batch) {
    if (events.rows() == 1) {
      return events.inputs();
    }
    List<Feed.Input> inputs = new ArrayList<>();
    for (Program.Input input : runner.program.inputs()) {
      Feed.Input all = events.inputs().get(inputs.size());
      int width = input.columns();
      if (input.shape().ids()) {
        int[] ids = new int[batch.length * width];
        Arrays.setAll(ids, at -> all.ids().get(batch[at / width] * width + at % width));
        inputs.add(new Feed.Input(null, IntBuffer.wrap(ids), null));
      } else {
        float[] numbers = new float[batch.length * width];
        for (int row = 0; row < batch.length; row++) {
          all.numbers().get(batch[row] * width, numbers, row * width, width);
        }
        inputs.add(new Feed.Input(FloatBuffer.wrap(numbers), null, null));
      }
    }
    return inputs;
  }
}
