package dflow.internal.engine;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Lane;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Tracking;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.Consumer;

/** A forward pass kept in memory of its own, so that it can be run backward any number of times. */
public final class Pullback extends Resource {
  private final Executable executable;
  private final Arena arena;
  private Results results;

  Pullback(Executable executable) {
    super("This pullback is closed, because its network or scope is. Call vjp in an open scope.");
    this.executable = executable;
    arena = new Arena(executable.device.backend());
  }

  void record(Feed feed, Consumer<Results> reader) {
    executable.device.inLane(
        lane -> {
          Tape tape = new Tape(new Lane(lane.kernels(), arena), true);
          results = new Results(executable.forward(feed, Tracking.EVERYTHING, tape));
          tape.rewind(lane);
          reader.accept(results);
        });
  }

  /** The executable that made this. */
  public Executable executable() {
    return executable;
  }

  /** Runs backward from gradients of the outputs and the last state. Null means zeros. */
  public synchronized void apply(
      List<FloatBuffer> outputs, List<FloatBuffer> state, Consumer<Results> reader) {
    call(
        executable.device,
        lane -> {
          results.pass.tape().rewind(lane);
          results.pullBack(outputs, state);
          reader.accept(results);
        });
  }

  @Override
  protected void release() {
    results = null;
    arena.close();
  }
}
