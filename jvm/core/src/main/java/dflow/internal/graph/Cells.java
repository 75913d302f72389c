package dflow.internal.graph;

import dflow.internal.backend.Cell;
import java.util.ArrayList;
import java.util.List;

/** The LSTM, GRU and plain RNN, whose sweeps are each one operation of the backend, or a scan. */
final class Cells {
  private Cells() {}

  static Symbol lower(Node node, List<Symbol> inputs, Shape shape, Dataflow graph) {
    Declarations declarations = graph.declarations;
    int layers = node.count("layers");
    int positions = shape.leading();
    Direction direction = node.choice("direction", Direction.class);
    Cell first = cell(node, inputs.get(0).shape().last());
    int firstCell = declarations.cells.size();
    List<Stack.Sweeper> sweepers = new ArrayList<>();
    for (int layer = 0; layer < layers; layer++) {
      for (String suffix : direction.suffixes()) {
        Cell cell = layer == 0 ? first : cell(node, shape.last());
        int position = declarations.cell(node, cell, "_l" + layer + suffix);
        if (direction == Direction.BOTH && cell.projection() == 0 && !cell.peephole()) {
          declarations.twoWay +=
              (long) cell.gates() * cell.width() * (cell.inputWidth() + cell.width());
        }
        Stepper stepper = CellSteps.of(declarations.cells.get(position), declarations);
        sweepers.add(
            (pass, packing, in, arguments) ->
                pass.fuses(cell, packing)
                    ? pass.sweep(position, 1, 1, packing, in)
                    : stepper.sweep(pass, packing, in, arguments));
      }
    }
    String encoder = node.inputs().size() > 1 && !node.has("starts") ? node.inputs().get(1) : null;
    List<Stack.Entry> entries = new ArrayList<>();
    entries.add(
        declarations.entry(
            node, "h", sweepers.size(), (long) positions * first.outputWidth(), encoder));
    if (first.hasMemory()) {
      entries.add(
          declarations.entry(
              node, "c", sweepers.size(), (long) positions * first.width(), encoder));
    }
    declarations.checkEncoder(node, encoder);
    Starts starts = new Starts(node, entries, Lowering.shapes(inputs), declarations);
    Stack stack =
        new Stack(
            node.name(),
            direction,
            node.number("dropout"),
            sweepers,
            entries,
            starts,
            firstCell,
            positions);
    return graph.add(direction.marked(shape), stack, starts.arguments(inputs, graph));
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
          default -> Cell.Kind.SIGMOID;
        };
    return new Cell(
        kind, inputWidth, width, 0, false, node.has("alpha") ? node.number("alpha") : 0f);
  }
}
