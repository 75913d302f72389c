package dflow.internal.engine;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Workspace;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Shard;
import dflow.internal.graph.Tracking;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.Consumer;

/** A forward pass kept in memory of its own, so that it can be run backward any number of times. */
public final class Pullback extends Resource {
  private final Executable executable;
  private final Arena arena;
  private Pass pass;

  Pullback(Executable executable) {
    super("This pullback is closed, because its network or scope is. Call vjp in an open scope.");
    this.executable = executable;
    arena = new Arena(executable.device.backend());
  }

  void record(Feed feed, Consumer<Results> reader) {
    executable.device.inWorkspace(
        workspace -> {
          Tape tape = new Tape(new Workspace(workspace.kernels(), arena), true);
          feed.check(executable.program());
          pass = executable.forward(Shard.whole(feed), Tracking.EVERYTHING, tape);
          tape.rewind(workspace);
          reader.accept(new Results(new Workers(List.of(workspace)), pass));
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
        workspace -> {
          pass.tape().rewind(workspace);
          OutputGradients.give(pass, outputs, state);
          pass.tape().backward();
          reader.accept(new Results(new Workers(List.of(workspace)), pass));
        });
  }

  @Override
  protected void release() {
    pass = null;
    arena.close();
  }
}
