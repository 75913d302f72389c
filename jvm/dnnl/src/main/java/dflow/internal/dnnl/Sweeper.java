package dflow.internal.dnnl;

import static dflow.internal.dnnl.Rnn.BIAS;
import static dflow.internal.dnnl.Rnn.FIRST_HIDDEN;
import static dflow.internal.dnnl.Rnn.FIRST_MEMORY;
import static dflow.internal.dnnl.Rnn.GRADIENT;
import static dflow.internal.dnnl.Rnn.INPUT;
import static dflow.internal.dnnl.Rnn.INPUT_WEIGHTS;
import static dflow.internal.dnnl.Rnn.LAST_HIDDEN;
import static dflow.internal.dnnl.Rnn.LAST_MEMORY;
import static dflow.internal.dnnl.Rnn.OUTPUT;
import static dflow.internal.dnnl.Rnn.WORKSPACE;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Sweep.Purpose;
import dflow.internal.backend.Sweep.Run;
import dflow.internal.backend.Sweep.Side;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * Runs a sweep as a chain of dense blocks, since oneDNN knows no lengths. Rows are sorted longest
 * first, so each block starts from the leading rows of the state that the one before it left.
 */
final class Sweeper {
  /** Runs shorter than this are taken whole, and longer ones in powers of two. */
  private static final int SHORT_RUN = 8;

  /** The most gate values in one block, which bounds its scratchpad and workspace. */
  private static final int BLOCK_VALUES = 1 << 24;

  /** A block, and the arguments that it ran with. */
  private record Piece(Run block, Tensor[] arguments) {}

  private record Trace(Sweep sweep, List<Piece> pieces) implements Sweep.Trace {}

  private final Primitives primitives;
  private final OpenMp threads;

  Sweeper(Primitives primitives, OpenMp threads) {
    this.threads = threads;
    this.primitives = primitives;
  }

  Sweep.Trace forward(Sweep sweep, Arena arena) {
    DnnlWeights weights = (DnnlWeights) sweep.weights();
    Rnn.Phase phase =
        sweep.purpose() == Purpose.INFERENCE ? Rnn.Phase.INFERENCE : Rnn.Phase.TRAINING;
    List<Piece> pieces = new ArrayList<>();
    Side before = sweep.in();
    copyState(before, sweep.out());
    for (Run block : blocks(sweep)) {
      Primitive primitive =
          primitives.get(
              new Rnn(weights.cell(), phase, block.steps(), block.rows(), threads.helps(true)));
      Side in = part(sweep.in().sequence(), before, block);
      Side out = part(sweep.out().sequence(), freshState(in, arena), block);
      Tensor[] arguments = new Tensor[GRADIENT];
      place(arguments, 0, in, out);
      weights.supply(primitives, primitive, arena, arguments);
      arguments[WORKSPACE] = arena.allocate(primitive.size(WORKSPACE), 1);
      primitives.run(primitive, arguments);
      copyState(out, sweep.out());
      pieces.add(new Piece(block, arguments));
      before = out;
    }
    return new Trace(sweep, pieces);
  }

  void backward(
      Sweep.Trace kept, Side gradient, Arena arena, Side result, List<Tensor> parameters) {
    Trace trace = (Trace) kept;
    DnnlWeights weights = (DnnlWeights) trace.sweep.weights();
    copyState(gradient, result);
    Side spareState = freshState(gradient, arena);
    Tensor[] arguments = new Tensor[GRADIENT + WORKSPACE];
    Layout[] layouts = new Layout[arguments.length];
    Primitive primitive = null;
    for (int index = trace.pieces.size() - 1; index >= 0; index--) {
      Piece piece = trace.pieces.get(index);
      Run block = piece.block;
      Rnn.Phase phase = primitive == null ? Rnn.Phase.FIRST_BACKWARD : Rnn.Phase.BACKWARD;
      primitive =
          primitives.get(
              new Rnn(weights.cell(), phase, block.steps(), block.rows(), threads.helps(true)));
      // Every block adds to the same weight gradients, so all must agree on their layout.
      for (int position = GRADIENT + INPUT_WEIGHTS; position <= GRADIENT + BIAS; position++) {
        Layout layout = primitive.size(position) == 0 ? null : primitive.layout(position);
        if (phase == Rnn.Phase.FIRST_BACKWARD) {
          arguments[position] = arena.allocate(primitive.size(position), 1);
          layouts[position] = layout;
        } else if (!Objects.equals(layout, layouts[position])) {
          throw new IllegalStateException("oneDNN chose two layouts for one gradient.");
        }
      }
      System.arraycopy(piece.arguments, 0, arguments, 0, GRADIENT);
      weights.supply(primitives, primitive, arena, arguments);
      if (trace.sweep.purpose() == Purpose.MANY_GRADIENTS) {
        // Backward overwrites its workspace.
        arguments[WORKSPACE] = arena.like(piece.arguments[WORKSPACE]);
        Rows.copy(piece.arguments[WORKSPACE], arguments[WORKSPACE]);
      }
      Side in = part(result.sequence(), spareState, block);
      place(arguments, GRADIENT, in, part(gradient.sequence(), result, block));
      primitives.run(primitive, arguments);
      copyState(in, result);
    }
    if (primitive == null) {
      parameters.forEach(Rows::clear);
    } else {
      weights.collect(primitives, primitive, arena, arguments, parameters);
    }
  }

  /**
   * Cuts the runs into blocks of few different shapes, because each new shape costs a primitive.
   * Training keeps its first run whole: backward is faster on one long block than on several.
   */
  private static List<Run> blocks(Sweep sweep) {
    Cell cell = sweep.weights().cell();
    int stepValues = Math.max(cell.gates() * cell.width(), cell.inputWidth());
    List<Run> blocks = new ArrayList<>();
    for (Run run : sweep.runs()) {
      boolean whole = run.start() == 0 && sweep.purpose() != Purpose.INFERENCE;
      int most = Math.max(1, BLOCK_VALUES / stepValues / run.rows());
      for (int done = 0, steps; done < run.steps(); done += steps) {
        steps = Math.min(run.steps() - done, most);
        steps = whole || steps < SHORT_RUN ? steps : Integer.highestOneBit(steps);
        blocks.add(new Run(run.start() + done * run.rows(), steps, run.rows()));
      }
    }
    return blocks;
  }

  /** A block's tokens of a sequence, with its rows of a state. */
  private static Side part(Tensor sequence, Side state, Run block) {
    return new Side(
        sequence.slice(block.start(), block.steps() * block.rows()),
        state.hidden().slice(0, block.rows()),
        state.memory() == null ? null : state.memory().slice(0, block.rows()));
  }

  private static Side freshState(Side like, Arena arena) {
    return new Side(
        null, arena.like(like.hidden()), like.memory() == null ? null : arena.like(like.memory()));
  }

  /** Overwrites the leading rows of a state. */
  private static void copyState(Side source, Side result) {
    Rows.copy(source.hidden(), result.hidden());
    if (source.memory() != null) {
      Rows.copy(source.memory(), result.memory());
    }
  }

  private static void place(Tensor[] arguments, int base, Side in, Side out) {
    arguments[base + INPUT] = in.sequence();
    arguments[base + FIRST_HIDDEN] = in.hidden();
    arguments[base + FIRST_MEMORY] = in.memory();
    arguments[base + OUTPUT] = out.sequence();
    arguments[base + LAST_HIDDEN] = out.hidden();
    arguments[base + LAST_MEMORY] = out.memory();
  }
}
