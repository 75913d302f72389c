package dflow.internal.graph;

import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Cell;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Recurrence.Flow;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * An LSTM, GRU or plain RNN: one sweep for each layer and direction. A backward direction is a
 * forward sweep over reversed sequences, which have the same packing.
 */
final class RecurrentStack implements Layer.Body {
  private static final int MAX_LAYERS = 1000;

  private enum Direction {
    FORWARD(false),
    BACKWARD(true),
    BOTH(false, true),
    SUM(false, true);

    /** For each sweep of a layer, whether it runs backward. */
    private final boolean[] reversed;

    Direction(boolean... reversed) {
      this.reversed = reversed;
    }
  }

  /**
   * A state entry of this stack.
   *
   * @param initial the entry of another layer that it starts from, or -1
   */
  private record Entry(int position, int initial) {}

  private final String name;
  private final int layers;
  private final Direction direction;
  private final float dropout;
  private final List<Integer> cells = new ArrayList<>();
  private final List<Entry> entries = new ArrayList<>();
  private final Shape shape;

  private RecurrentStack(Node node, int inputWidth, Declarations declarations) {
    name = node.name();
    layers = node.count("layers");
    node.require(layers <= MAX_LAYERS, "has more than " + MAX_LAYERS + " layers");
    direction = node.choice("direction", Direction.class);
    dropout = node.rate("dropout");
    Cell first = cell(node, inputWidth);
    int width = Math.multiplyExact(first.outputWidth(), direction == Direction.BOTH ? 2 : 1);
    for (int layer = 0; layer < layers; layer++) {
      for (int side = 0; side < direction.reversed.length; side++) {
        String suffix = "_l" + layer + (side == 1 ? "_reverse" : "");
        cells.add(declarations.cell(node, layer == 0 ? first : cell(node, width), suffix));
      }
    }
    addEntry(node, "h", first.outputWidth(), declarations);
    if (first.hasMemory()) {
      addEntry(node, "c", first.width(), declarations);
    }
    BitSet backward = new BitSet();
    if (direction == Direction.BACKWARD || direction == Direction.BOTH) {
      backward.set(width - first.outputWidth(), width);
    }
    shape = Shape.numbers(true, width).withBackward(backward);
  }

  static Layer lower(Node node, Shape input, Declarations declarations) {
    node.require(input.sequence(), "needs a sequence");
    RecurrentStack stack = new RecurrentStack(node, input.width(), declarations);
    return new Layer(stack.shape, stack);
  }

  private static Cell cell(Node node, int inputWidth) {
    int width = node.count("width");
    if (node.kind().equals("lstm")) {
      int projection = node.has("projection") ? node.count("projection") : 0;
      boolean peephole = node.get("peephole").getAsBoolean();
      return new Cell(Cell.Kind.LSTM, inputWidth, width, projection, peephole, 0f);
    }
    Cell.Kind kind =
        switch (node.text(node.kind().equals("gru") ? "reset" : "activation")) {
          case "after" -> Cell.Kind.GRU_AFTER;
          case "before" -> Cell.Kind.GRU_BEFORE;
          case "tanh" -> Cell.Kind.TANH;
          case "relu" -> Cell.Kind.RELU;
          case "sigmoid" -> Cell.Kind.SIGMOID;
          default -> null;
        };
    node.require(kind != null, "has an unknown formula");
    return new Cell(
        kind, inputWidth, width, 0, false, node.has("alpha") ? node.number("alpha") : 0f);
  }

  private void addEntry(Node node, String suffix, int width, Declarations declarations) {
    int position = declarations.state(node, suffix, cells.size(), width);
    int initial =
        node.inputs().size() > 1
            ? declarations.matchingState(node, node.inputs().get(1) + "." + suffix, position)
            : -1;
    entries.add(new Entry(position, initial));
  }

  @Override
  public Signal apply(Pass pass, List<Signal> arguments) {
    Tape tape = pass.tape();
    Signal x = arguments.get(0);
    List<Value> first = new ArrayList<>();
    for (Entry entry : entries) {
      Value initial = entry.initial < 0 ? null : pass.lastState(entry.initial);
      first.add(pass.firstState(entry.position, initial));
    }
    List<Flow> sweeps = new ArrayList<>();
    for (int layer = 0; layer < layers; layer++) {
      if (layer > 0 && dropout > 0) {
        x = pass.dropout(name + "/" + layer, dropout, x);
      }
      List<Value> sides = new ArrayList<>();
      for (boolean reversed : direction.reversed) {
        Flow out = sweep(pass, sweeps.size(), reversed, x, first);
        sweeps.add(out);
        sides.add(out.sequence());
      }
      x =
          x.with(
              direction == Direction.SUM
                  ? Calculation.combine(tape, Arithmetic.ADD, sides.get(0), sides.get(1))
                  : Movement.concat(tape, sides));
    }
    for (int index = 0; index < entries.size(); index++) {
      List<Value> parts = new ArrayList<>();
      for (Flow out : sweeps) {
        parts.add(Movement.permute(tape, out.state().get(index), x.packing().sorting().inverse()));
      }
      pass.setLastState(entries.get(index).position, Movement.stack(tape, parts));
    }
    return x;
  }

  /** Runs the stack's cell number {@code depth}, from its slice of the first state. */
  private Flow sweep(Pass pass, int depth, boolean reversed, Signal x, List<Value> first) {
    Tape tape = pass.tape();
    Packing packing = x.packing();
    List<Value> state = new ArrayList<>();
    for (Value entry : first) {
      Value slice = Movement.rows(tape, entry, depth * packing.rows(), packing.rows());
      state.add(Movement.permute(tape, slice, packing.sorting()));
    }
    if (!reversed) {
      return pass.sweep(cells.get(depth), packing, new Flow(x.value(), state));
    }
    Value backward = Movement.permute(tape, x.value(), packing.reversal());
    Flow out = pass.sweep(cells.get(depth), packing, new Flow(backward, state));
    return new Flow(Movement.permute(tape, out.sequence(), packing.reversal()), out.state());
  }
}
