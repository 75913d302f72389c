package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Sweep.Side;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Commands.Kind;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ObjIntConsumer;

/** Runs layers of cells, with one command for each cell. See sweep.h and sweep_backward.h. */
final class FusedSweeps implements AutoCloseable {
  /** Each layer's input, and the address of what each cell saved. */
  private record Trace(Sweep sweep, List<Tensor> inputs, List<Long> saved) implements Sweep.Trace {}

  /** For the first direction, and for a second that runs beside it with threads of its own. */
  private final Commands first;

  private final Commands second;

  FusedSweeps(CpuBackend backend, Commands commands) {
    first = commands;
    second = new Commands(backend, new Threads(backend.threads(), backend.plans()));
  }

  /** Whether there is a kernel for the cell. */
  static boolean has(Cell cell) {
    return cell.projection() == 0 && !cell.peephole();
  }

  /** The values that training keeps of each token, as cells.h lays them out. */
  private static long savedWidth(Cell cell) {
    return (cell.gates() == 1 ? 2L : cell.gates() + 2L) * Packed.padded(cell.width());
  }

  Sweep.Trace forward(Sweep sweep, Arena arena) {
    boolean training = sweep.purpose() != Sweep.Purpose.INFERENCE;
    int layers = sweep.cells().size() / sweep.directions();
    Tensor last = sweep.out().sequence();
    Trace trace = new Trace(sweep, new ArrayList<>(), new ArrayList<>());
    // Without a gradient to come, layers write to the result and to one other tensor in turn.
    // A lone thread going one way has read each token before it writes it, and needs no other.
    boolean inPlace = sweep.directions() == 1;
    for (CellWeights weights : sweep.cells()) {
      inPlace &= parts(first, sweep, weights.cell()) == 1;
    }
    Tensor spare = training || layers == 1 || inPlace ? last : arena.like(last);
    Tensor x = sweep.in().sequence();
    for (int layer = 0; layer < layers; layer++) {
      int left = layers - 1 - layer;
      Tensor y = training && left > 0 ? arena.like(last) : left % 2 == 0 ? last : spare;
      trace.inputs.add(x);
      int base = layer * sweep.directions();
      for (int side = 0; side < sweep.directions(); side++) {
        long size = x.rows() * savedWidth(sweep.cells().get(base).cell());
        trace.saved.add(training ? arena.allocateOpaque(size) : 0);
      }
      forEachDirection(sweep, (commands, side) -> forward(commands, trace, base + side, y));
      x = y;
    }
    return trace;
  }

  private static void forward(Commands commands, Trace trace, int number, Tensor y) {
    Sweep sweep = trace.sweep;
    long[] packed = ((PackedCell) sweep.cells().get(number)).forward(commands);
    begin(commands, Kind.SWEEP, trace, number, y, sweep.in(), sweep.out(), packed);
    commands.at(null).at(null).at(null).at(null).at(null).flag(false);
    end(commands, sweep, number, y.rows());
  }

  void backward(
      Sweep.Trace kept, Side gradient, Arena arena, Side result, List<Tensor> parameters) {
    Trace trace = (Trace) kept;
    Sweep sweep = trace.sweep;
    Tensor above = gradient.sequence();
    Tensor[] spares = new Tensor[2];
    for (int layer = trace.inputs.size() - 1; layer >= 0; layer--) {
      Tensor x = trace.inputs.get(layer);
      if (layer > 0 && spares[layer % 2] == null) {
        spares[layer % 2] = arena.like(x);
      }
      Tensor below = layer > 0 ? spares[layer % 2] : sweep.tracksInput() ? result.sequence() : null;
      require(below == null || Rows.alike(below, x), "a sweep");
      // Directions that run side by side cannot both add to the input's gradient.
      Tensor other = below != null && sideBySide(sweep) ? arena.like(x) : below;
      Tensor y = above;
      int base = layer * sweep.directions();
      forEachDirection(
          sweep,
          (commands, side) -> {
            PackedCell weights = (PackedCell) sweep.cells().get(base + side);
            long[] packed = weights.backward(commands, below != null);
            begin(commands, Kind.SWEEP_BACKWARD, trace, base + side, y, gradient, result, packed);
            commands.at(side == 0 ? below : other);
            gradients(commands, weights.cell(), parameters, base + side);
            commands.flag(side > 0 && other == below);
            end(commands, sweep, base + side, y.rows());
          });
      if (other != below) {
        new Formulas(first).add(other, below);
      }
      above = below;
    }
  }

  private static void gradients(Commands commands, Cell cell, List<Tensor> all, int number) {
    int[] widths = {cell.inputWidth(), cell.width(), 1, 1};
    for (int position = 0; position < widths.length; position++) {
      Tensor into = all.get(widths.length * number + position);
      require(into.size() == (long) cell.gates() * cell.width() * widths[position], "a sweep");
      commands.at(into);
    }
  }

  private boolean sideBySide(Sweep sweep) {
    Cell cell = sweep.weights().cell();
    return sweep.directions() == 2
        && !first.recording()
        && first.threads.plans.sideBySide(
            cell, sweep.in().sequence().rows(), first.threads.halves());
  }

  private void forEachDirection(Sweep sweep, ObjIntConsumer<Commands> task) {
    // A listener hears from one thread.
    if (sideBySide(sweep) && !first.heard()) {
      first.threads.forEach(2, side -> task.accept(side == 0 ? first : second, side));
    } else {
      for (int side = 0; side < sweep.directions(); side++) {
        task.accept(first, side);
      }
    }
  }

  /** Writes a cell's command as far as its biases. */
  private static void begin(
      Commands commands,
      Kind kind,
      Trace trace,
      int number,
      Tensor y,
      Side in,
      Side out,
      long[] packed) {
    Sweep sweep = trace.sweep;
    Tensor x = trace.inputs.get(number / sweep.directions());
    Cell cell = sweep.cells().get(number).cell();
    int side = number % sweep.directions();
    int batch = batch(sweep);
    require(has(cell) && x.width() == cell.inputWidth(), "a sweep");
    require(Rows.fits(y, x.rows(), sweep.directions() * cell.width()), "a sweep");
    commands
        .begin(kind, parts(commands, sweep, cell))
        .word(cell.kind().ordinal())
        .word(cell.inputWidth());
    commands.word(cell.width()).word(batch).word(side);
    commands.word(kind == Kind.SWEEP ? Plans.window(cell) : Plans.gradientWindow(cell));
    commands.number(cell.alpha()).at(x);
    commands.word(y.address() + (long) side * cell.width() * Float.BYTES).word(y.width());
    for (Side state : List.of(in, out)) {
      commands.at(slice(state.hidden(), cell, number, batch));
      commands.at(cell.hasMemory() ? slice(state.memory(), cell, number, batch) : null);
    }
    commands.word(trace.saved.get(number));
    for (long copy : packed) {
      commands.word(copy);
    }
  }

  private static void end(Commands commands, Sweep sweep, int number, int tokens) {
    PackedCell weights = (PackedCell) sweep.cells().get(number);
    Format input = weights.format(true);
    Format hidden = weights.format(false);
    commands.word(input.ordinal()).word(hidden.ordinal()).word(sweep.runs().size());
    long token = 0;
    long step = 0;
    int mostRows = batch(sweep);
    for (Sweep.Run run : sweep.runs()) {
      require(run.start() == token && run.steps() > 0, "a sweep");
      require(0 < run.rows() && run.rows() <= mostRows, "a sweep");
      commands.word(token).word(step).word(run.steps()).word(run.rows());
      token += (long) run.steps() * run.rows();
      step += run.steps();
      mostRows = run.rows();
    }
    require(token == tokens, "a sweep");
    // These are oneDNN's names for the cells.
    String name =
        switch (sweep.cells().get(number).cell().kind()) {
          case LSTM -> "lstm";
          case GRU_AFTER -> "lbr_gru";
          case GRU_BEFORE -> "vanilla_gru";
          case TANH, RELU, SIGMOID -> "vanilla_rnn";
        };
    commands.end(name, (input == Format.FLOAT32 ? hidden : input).layout);
  }

  private static int parts(Commands commands, Sweep sweep, Cell cell) {
    return commands.threads.plans.sweepParts(cell, sweep.runs(), commands.threads.available());
  }

  private static int batch(Sweep sweep) {
    return sweep.in().hidden().rows() / sweep.cells().size();
  }

  private static Tensor slice(Tensor state, Cell cell, int number, int batch) {
    require(state.width() == cell.width(), "a sweep");
    return state.slice(number * batch, batch);
  }

  /** Frees the second direction's scratch memory. */
  void shrink() {
    second.close();
  }

  @Override
  public void close() {
    second.threads.close();
    second.close();
  }
}
