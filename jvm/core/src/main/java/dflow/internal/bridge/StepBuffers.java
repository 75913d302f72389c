package dflow.internal.bridge;

import dflow.internal.Arguments;
import dflow.internal.engine.Executable;
import dflow.internal.engine.StepPlan;
import dflow.internal.graph.Feed;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.ObjIntConsumer;

/**
 * Arrays that Python keeps for stream steps of a program with one input and one output, so that a
 * step passes no addresses. One thread uses it at a time.
 */
public final class StepBuffers {
  private final Executable executable;
  private final FloatBuffer input;
  private final FloatBuffer state;
  private final FloatBuffer output;
  private final int rows;
  private final List<Feed.Input> inputs;
  private final ObjIntConsumer<StepPlan> task = (plan, number) -> run(plan);

  private StepBuffers(Frame frame, Executable executable, int rows) {
    this.executable = executable;
    this.rows = rows;
    input = frame.floats();
    state = frame.floats();
    output = frame.floats();
    inputs = List.of(new Feed.Input(input, null, null));
  }

  /** Frame: the input, the state's entries one after another, and room for the output. */
  public static StepBuffers open(long address, int count, Executable executable, int rows) {
    return new StepBuffers(new Frame(address, count), executable, rows);
  }

  /** Fills the output and replaces the state, unless a value that came is not finite. */
  public static boolean step(StepBuffers buffers) {
    boolean finite =
        Arguments.firstNotFinite(buffers.input) < 0 && Arguments.firstNotFinite(buffers.state) < 0;
    if (finite) {
      buffers.executable.step(1, buffers.task);
    }
    return finite;
  }

  private void run(StepPlan plan) {
    plan.kernels().upload(state, plan.start(rows));
    plan.kernels().download(plan.run(inputs), state);
    plan.readOutput(0, output);
  }
}
