package dflow.internal.engine;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Block;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Recording;
import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shard;
import dflow.internal.graph.Signal;
import dflow.internal.graph.Tracking;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.IntFunction;

/**
 * One step of a batch of streams, in one workspace. The first step with some number of rows is
 * recorded. From then on, and until the workspace's memory moves, a step only fills the inputs and
 * replays it. A caller calls {@link #start}, gives the state, calls {@link #run}, and takes the
 * results.
 */
public final class StepPlan {
  /** The most rows in a step. A larger batch gains nothing from a recording. */
  public static final int MAX_ROWS = 256;

  /** The tensors and operations for one number of rows. */
  private static final class Frame {
    final List<Tensor> inputs = new ArrayList<>();
    final List<Tensor> outputs = new ArrayList<>();
    Tensor state;
    Tensor next;
    Recording recording;
    List<Pass.Ids> ids;

    /** How many threads it was recorded for. */
    int threads;
  }

  private final Executable executable;
  private final Program program;
  private final Arena arena;

  /** By their number of rows. They all lie at the start of the arena's first block. */
  private final Frame[] frames = new Frame[MAX_ROWS + 1];

  private final Kernels kernels;
  private Frame frame;

  StepPlan(Executable executable, Workspace workspace) {
    this.executable = executable;
    program = executable.program();
    kernels = workspace.kernels();
    arena = workspace.arena();
  }

  /** The operations that fill the state and read the results. */
  public Kernels kernels() {
    return kernels;
  }

  /** Gives the room for the state of so many rows, with the entries in the program's order. */
  public Tensor start(int rows) {
    frame = frames[rows];
    if (frame == null
        || frame.state.block() != emptyArena()
        || frame.threads != kernels.threads()) {
      frame = frames[rows] = kernels.records() && !program.varies() ? record(rows) : null;
    }
    if (frame == null) {
      arena.reset();
      frame = allocate(rows);
    }
    return frame.state;
  }

  /**
   * Steps, and gives the next state. Each input has one step for each row, and needs no lengths.
   */
  public Tensor run(List<Feed.Input> inputs) {
    for (int position = 0; position < inputs.size(); position++) {
      if (frame.inputs.get(position) != null) {
        kernels.upload(inputs.get(position).numbers(), frame.inputs.get(position));
      }
    }
    if (frame.recording == null) {
      pass(frame, position -> inputs.get(position).ids());
      return frame.next;
    }
    for (Pass.Ids ids : frame.ids) {
      Program.Input input = program.inputs().get(ids.input());
      IntBuffer given = inputs.get(ids.input()).ids();
      for (int row = 0; row < ids.values().length; row++) {
        int id = given.get(row * input.columns() + ids.column());
        ids.values()[row] = input.checkId(id, ids.limit());
      }
      frame.recording.refresh(ids.values());
    }
    frame.recording.replay(kernels);
    return frame.next;
  }

  /** Copies an output of the latest step. */
  public void readOutput(int output, FloatBuffer into) {
    kernels.download(frame.outputs.get(output), into);
  }

  /** Forgets every tensor, and gives the block that the next will lie in. */
  private Block emptyArena() {
    arena.reset();
    return arena.allocate(0, 1).block();
  }

  /** Null if the step does not fit in one block, even after the arena has had a chance to grow. */
  private Frame record(int rows) {
    IntFunction<IntBuffer> zeros =
        position -> IntBuffer.allocate(rows * program.inputs().get(position).columns());
    for (int attempt = 0; attempt < 3; attempt++) {
      Block first = emptyArena();
      Frame made = allocate(rows);
      made.recording = kernels.record(() -> pass(made, zeros));
      made.threads = kernels.threads();
      if (arena.mark().block() == first) {
        return made;
      }
    }
    return null;
  }

  private Frame allocate(int rows) {
    Frame made = new Frame();
    long size = 0;
    for (Program.StateEntry entry : program.states()) {
      size += (long) entry.depth() * entry.width();
    }
    made.state = arena.allocate(rows, Tensor.checkSize(size));
    made.next = arena.like(made.state);
    for (Program.Input input : program.inputs()) {
      made.inputs.add(input.shape().ids() ? null : arena.allocate(rows, input.columns()));
    }
    return made;
  }

  private void pass(Frame into, IntFunction<IntBuffer> ids) {
    int rows = into.state.rows();
    List<Feed.Input> inputs = new ArrayList<>();
    for (Program.Input input : program.inputs()) {
      int[] lengths = input.shape().sequence() ? Feed.ones(rows) : null;
      inputs.add(
          new Feed.Input(null, input.shape().ids() ? ids.apply(inputs.size()) : null, lengths));
    }
    Feed feed = new Feed(rows, inputs, Collections.nCopies(program.states().size(), null), null);
    Shard shard =
        new Shard(
            feed, 0, rows, new Shard.Resident(into.inputs, program.carried(entries(into.state))));
    Pass pass =
        executable.forward(shard, Tracking.NOTHING, new Tape(new Workspace(kernels, arena), false));
    List<Tensor> next = entries(into.next);
    for (int entry = 0; entry < next.size(); entry++) {
      kernels.copy(pass.lastState(entry).tensor(), next.get(entry));
    }
    for (int output = 0; output < program.outputs().size(); output++) {
      Signal signal = pass.output(output);
      into.outputs.add(
          (signal.packing() == null ? signal : signal.byRow(pass.tape())).value().tensor());
    }
    into.ids = pass.ids();
  }

  /** Each entry of a state, as {@code [depth × rows, width]}. */
  private List<Tensor> entries(Tensor state) {
    List<Tensor> entries = new ArrayList<>();
    int offset = state.offset();
    for (Program.StateEntry entry : program.states()) {
      Tensor view = new Tensor(state.block(), offset, entry.depth() * state.rows(), entry.width());
      entries.add(view);
      offset += view.size();
    }
    return entries;
  }
}
