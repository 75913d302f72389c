package dflow.internal.dnnl;

import static dflow.internal.dnnl.Commands.require;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Sweep.Side;
import dflow.internal.backend.Tensor;
import dflow.internal.dnnl.Commands.Kind;
import java.util.ArrayList;
import java.util.List;

/** Runs layers of cells, with one command for each cell. See sweep.h and sweep_backward.h. */
record Sweeper(Commands commands) {
  /** Each layer's input, and the address of what each cell saved. */
  private record Trace(Sweep sweep, List<Tensor> inputs, List<Long> saved) implements Sweep.Trace {}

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
      inPlace &= parts(sweep, weights.cell()) == 1;
    }
    Tensor spare = training || layers == 1 || inPlace ? last : arena.like(last);
    Tensor x = sweep.in().sequence();
    for (int layer = 0; layer < layers; layer++) {
      int left = layers - 1 - layer;
      Tensor y = training && left > 0 ? arena.like(last) : left % 2 == 0 ? last : spare;
      trace.inputs.add(x);
      for (int side = 0; side < sweep.directions(); side++) {
        int number = layer * sweep.directions() + side;
        PackedCell weights = (PackedCell) sweep.cells().get(number);
        Cell cell = weights.cell();
        long saved = training ? arena.allocateOpaque(x.rows() * savedWidth(cell)) : 0;
        trace.saved.add(saved);
        long[] packed = weights.forward(commands);
        begin(Kind.SWEEP, sweep, number, x, y, sweep.in(), sweep.out(), saved, packed);
        commands.at(null).at(null).at(null).at(null).at(null).flag(false);
        end(sweep, cell, x.rows());
      }
      x = y;
    }
    return trace;
  }

  void backward(
      Sweep.Trace kept, Side gradient, Arena arena, Side result, List<Tensor> parameters) {
    Trace trace = (Trace) kept;
    Sweep sweep = trace.sweep;
    Tensor fromAbove = gradient.sequence();
    Tensor[] spares = new Tensor[2];
    for (int layer = trace.inputs.size() - 1; layer >= 0; layer--) {
      Tensor x = trace.inputs.get(layer);
      if (layer > 0 && spares[layer % 2] == null) {
        spares[layer % 2] = arena.like(x);
      }
      Tensor toBelow =
          layer > 0 ? spares[layer % 2] : sweep.tracksInput() ? result.sequence() : null;
      require(toBelow == null || Rows.alike(toBelow, x), "a sweep");
      for (int side = 0; side < sweep.directions(); side++) {
        int number = layer * sweep.directions() + side;
        PackedCell weights = (PackedCell) sweep.cells().get(number);
        Cell cell = weights.cell();
        long[] packed = weights.backward(commands, toBelow != null);
        long saved = trace.saved.get(number);
        begin(Kind.SWEEP_BACKWARD, sweep, number, x, fromAbove, gradient, result, saved, packed);
        commands.at(toBelow);
        int[] widths = {cell.inputWidth(), cell.width(), 1, 1};
        for (int position = 0; position < widths.length; position++) {
          Tensor into = parameters.get(widths.length * number + position);
          require(into.size() == (long) cell.gates() * cell.width() * widths[position], "a sweep");
          commands.at(into);
        }
        commands.flag(side > 0);
        end(sweep, cell, x.rows());
      }
      fromAbove = toBelow;
    }
  }

  /** Writes a cell's command as far as its biases. */
  private void begin(
      Kind kind,
      Sweep sweep,
      int number,
      Tensor x,
      Tensor y,
      Side in,
      Side out,
      long saved,
      long[] packed) {
    Cell cell = sweep.cells().get(number).cell();
    int side = number % sweep.directions();
    int batch = batch(sweep);
    require(has(cell) && x.width() == cell.inputWidth(), "a sweep");
    require(Rows.fits(y, x.rows(), sweep.directions() * cell.width()), "a sweep");
    commands.begin(kind, parts(sweep, cell)).word(cell.kind().ordinal()).word(cell.inputWidth());
    commands.word(cell.width()).word(batch).word(side);
    commands.word(kind == Kind.SWEEP ? Plans.window(cell) : Plans.gradientWindow(cell));
    commands.number(cell.alpha()).at(x);
    commands.word(y.address() + (long) side * cell.width() * Float.BYTES).word(y.width());
    for (Side state : List.of(in, out)) {
      commands.at(slice(state.hidden(), cell, number, batch));
      commands.at(cell.hasMemory() ? slice(state.memory(), cell, number, batch) : null);
    }
    commands.word(saved);
    for (long copy : packed) {
      commands.word(copy);
    }
  }

  private void end(Sweep sweep, Cell cell, int tokens) {
    commands.word(sweep.runs().size());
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
        switch (cell.kind()) {
          case LSTM -> "lstm";
          case GRU_AFTER -> "lbr_gru";
          case GRU_BEFORE -> "vanilla_gru";
          case TANH, RELU, SIGMOID -> "vanilla_rnn";
        };
    commands.end(name, "packed");
  }

  private int parts(Sweep sweep, Cell cell) {
    return Plans.sweepParts(cell, sweep.runs(), commands.threads.available());
  }

  private static int batch(Sweep sweep) {
    return sweep.in().hidden().rows() / sweep.cells().size();
  }

  private static Tensor slice(Tensor state, Cell cell, int number, int batch) {
    require(state.width() == cell.width(), "a sweep");
    return state.slice(number * batch, batch);
  }
}
