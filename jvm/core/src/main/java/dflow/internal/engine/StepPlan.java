package dflow.internal.engine;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Block;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Lane;
import dflow.internal.backend.Recording;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Program;
import dflow.internal.graph.Share;
import dflow.internal.graph.Tracking;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.function.IntFunction;

/**
 * One step of a batch of streams, in memory of its own. The first step with some number of rows is
 * recorded, and from then on a step only fills the inputs and replays it. One call uses a plan at a
 * time: {@link #start}, then give the state, {@link #run}, and take the results.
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

  /** By their number of rows. They all lie at the start of the arena. */
  private final Frame[] frames = new Frame[MAX_ROWS + 1];

  private Kernels kernels;
  private Frame frame;

  StepPlan(Executable executable) {
    this.executable = executable;
    program = executable.program();
    arena = new Arena(executable.device.backend());
  }

  /** Moves to the lane of a new call. */
  StepPlan in(Lane lane) {
    kernels = lane.kernels();
    return this;
  }

  /** The operations that fill the state and read the results. */
  public Kernels kernels() {
    return kernels;
  }

  /** Gives the room for the state of so many rows, with the entries in the program's order. */
  public Tensor start(int rows) {
    frame = frames[rows];
    if (!kernels.records()) {
      arena.reset();
      frame = allocate(rows);
    } else if (frame == null || frame.threads != kernels.threads()) {
      frame = record(rows);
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

  private Frame record(int rows) {
    while (true) {
      arena.reset();
      Block before = arena.mark().block();
      Frame made = allocate(rows);
      IntFunction<IntBuffer> zeros =
          position -> IntBuffer.allocate(rows * program.inputs().get(position).columns());
      made.recording = kernels.record(() -> pass(made, zeros));
      made.threads = kernels.threads();
      if (arena.mark().block() == before) {
        frames[rows] = made;
        return made;
      }
      // The arena has grown, and the next reset will move it.
      Arrays.fill(frames, null);
    }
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
    Share share = new Share(feed, 0, rows, new Share.Resident(into.inputs, entries(into.state)));
    Pass pass =
        executable.forward(share, Tracking.NOTHING, new Tape(new Lane(kernels, arena), false));
    List<Tensor> next = entries(into.next);
    for (int entry = 0; entry < next.size(); entry++) {
      kernels.copy(pass.lastState(entry).tensor(), next.get(entry));
    }
    for (int output = 0; output < program.outputs().size(); output++) {
      into.outputs.add(pass.output(output).value().tensor());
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

  /** Frees the memory, and forgets the recordings that use it. */
  void clear() {
    Arrays.fill(frames, null);
    arena.close();
  }
}
