package dflow.internal.stream;

import dflow.ShapeException;
import dflow.internal.Arguments;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.graph.Program.StateEntry;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Steps the events of one call. Round {@code n} has each key's event number {@code n}, so no round
 * has a key twice, and each runs as a few batches.
 */
final class Rounds {
  /** Batches of this size stay in the cache, and keep the number of different shapes small. */
  private static final int MAX_ROWS = 256;

  private final Runner runner;
  private final Feed events;
  private final Draft[] drafts;
  private final float[][] outputs;

  /** Room for the state of the largest batch. */
  private final float[] state;

  private Rounds(Runner runner, Feed events, Draft[] drafts) {
    this.runner = runner;
    this.events = events;
    this.drafts = drafts;
    state = runner.blankState(Math.min(MAX_ROWS, drafts.length));
    outputs =
        runner.program.outputs().stream()
            .map(each -> new float[Tensor.checkSize((long) events.rows() * each.shape().width())])
            .toArray(float[][]::new);
  }

  /**
   * Gives each output, with a row for each event.
   *
   * @param rounds for each event, how many of its key came before it
   * @param drafts for each event, its key's
   */
  static float[][] run(Runner runner, Feed events, int[] rounds, Draft[] drafts) {
    long[] order = new long[rounds.length];
    Arrays.setAll(order, event -> (long) rounds[event] << Integer.SIZE | event);
    Arrays.sort(order);
    Rounds call = new Rounds(runner, events, drafts);
    int[] batch = new int[Math.min(MAX_ROWS, order.length)];
    for (int next = 0; next < order.length; ) {
      int round = rounds[(int) order[next]];
      int rows = 0;
      while (rows < MAX_ROWS && next < order.length && rounds[(int) order[next]] == round) {
        batch[rows++] = (int) order[next++];
      }
      call.step(Arrays.copyOf(batch, rows));
    }
    return call.outputs;
  }

  private void step(int[] batch) {
    exchange(batch, true);
    float[][] values = runner.run(select(batch), state, state).values();
    exchange(batch, false);
    for (int row = 0; row < batch.length; row++) {
      Draft draft = drafts[batch[row]];
      draft.current = draft.next;
      if (Arguments.firstNotFinite(draft.next) >= 0) {
        throw new ShapeException(
            "The event at row %d makes its key's state overflow. Scale the data down.", batch[row]);
      }
      for (int output = 0; output < outputs.length; output++) {
        int width = values[output].length / batch.length;
        System.arraycopy(values[output], row * width, outputs[output], batch[row] * width, width);
      }
    }
  }

  /** Copies the keys' states into a batch's, or back. */
  private void exchange(int[] batch, boolean gather) {
    int offset = 0;
    for (StateEntry entry : runner.layout.entries()) {
      int width = entry.width();
      for (int depth = 0; depth < entry.depth(); depth++, offset += width) {
        for (int row = 0, at = offset * batch.length; row < batch.length; row++, at += width) {
          if (gather) {
            System.arraycopy(drafts[batch[row]].current, offset, state, at, width);
          } else {
            System.arraycopy(state, at, drafts[batch[row]].next, offset, width);
          }
        }
      }
    }
  }

  private Feed select(int[] batch) {
    List<Feed.Input> inputs = new ArrayList<>();
    for (Program.Input input : runner.program.inputs()) {
      Feed.Input all = events.inputs().get(inputs.size());
      int[] lengths = input.shape().sequence() ? Runner.ones(batch.length) : null;
      int width = input.columns();
      if (input.shape().ids()) {
        int[] ids = new int[batch.length * width];
        Arrays.setAll(ids, at -> all.ids().get(batch[at / width] * width + at % width));
        inputs.add(new Feed.Input(null, IntBuffer.wrap(ids), lengths));
      } else {
        float[] numbers = new float[batch.length * width];
        for (int row = 0; row < batch.length; row++) {
          all.numbers().get(batch[row] * width, numbers, row * width, width);
        }
        inputs.add(new Feed.Input(FloatBuffer.wrap(numbers), null, lengths));
      }
    }
    return new Feed(batch.length, inputs, events.state(), null);
  }
}
