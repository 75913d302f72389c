package dflow.internal.graph;

import static dflow.internal.backend.Cell.HIDDEN_BIAS;
import static dflow.internal.backend.Cell.HIDDEN_WEIGHT;
import static dflow.internal.backend.Cell.INPUT_BIAS;
import static dflow.internal.backend.Cell.INPUT_WEIGHT;
import static dflow.internal.backend.Cell.PROJECTION;

import dflow.internal.backend.Cell;
import java.util.List;

/** The equations of the built-in cells, as the steps that a user would give to scan. */
final class CellSteps {
  private final Cell cell;
  private final List<Integer> parameters;
  private final Dataflow graph;
  private final Symbol hidden;
  private final Symbol memory;

  /** The input's part of every gate. */
  private final Symbol fromInput;

  private CellSteps(Program.BoundCell bound, Declarations declarations) {
    cell = bound.cell();
    parameters = bound.parameters();
    graph = new Dataflow(declarations);
    Symbol input = vector(cell.inputWidth());
    hidden = vector(cell.outputWidth());
    memory = cell.hasMemory() ? vector(cell.width()) : null;
    fromInput = linear(input, product(INPUT_WEIGHT, INPUT_BIAS, 0, cell.gates()));
  }

  static Stepper of(Program.BoundCell bound, Declarations declarations) {
    CellSteps steps = new CellSteps(bound, declarations);
    return switch (bound.cell().kind()) {
      case LSTM -> steps.lstm();
      case GRU_AFTER -> steps.gru(true);
      case GRU_BEFORE -> steps.gru(false);
      case TANH -> steps.plain("tanh");
      case RELU -> steps.plain("leaky_relu");
      case SIGMOID -> steps.plain("sigmoid");
    };
  }

  private Stepper lstm() {
    Symbol gates = allGates();
    Symbol admit = graph.apply("sigmoid", peep(gate(gates, 0), 0, memory));
    Symbol keep = graph.apply("sigmoid", peep(gate(gates, 1), 1, memory));
    Symbol next = add(multiply(keep, memory), multiply(admit, graph.apply("tanh", gate(gates, 2))));
    Symbol show = graph.apply("sigmoid", peep(gate(gates, 3), 2, next));
    Symbol output = multiply(show, graph.apply("tanh", next));
    if (cell.projection() > 0) {
      output = linear(output, Product.of(parameters.get(PROJECTION), -1, 0, cell.projection()));
    }
    return new Stepper(graph, 0, output, output, next);
  }

  private Stepper gru(boolean resetAfter) {
    Symbol recurrent = fromHidden(hidden, 0, resetAfter ? 3 : 2);
    Symbol reset = graph.apply("sigmoid", add(gate(fromInput, 0), gate(recurrent, 0)));
    Symbol keep = graph.apply("sigmoid", add(gate(fromInput, 1), gate(recurrent, 1)));
    Symbol recalled =
        resetAfter
            ? multiply(reset, gate(recurrent, 2))
            : fromHidden(multiply(reset, hidden), 2, 1);
    Symbol fresh = graph.apply("tanh", add(gate(fromInput, 2), recalled));
    Symbol output = add(fresh, multiply(keep, graph.apply("subtract", hidden, fresh)));
    return new Stepper(graph, 0, output, output);
  }

  private Stepper plain(String function) {
    Symbol output = StepLayers.activation(function, cell.alpha(), allGates(), graph);
    return new Stepper(graph, 0, output, output);
  }

  /** A gate, plus the memory through one row of the peepholes if the cell has any. */
  private Symbol peep(Symbol gate, int row, Symbol seen) {
    if (!cell.peephole()) {
      return gate;
    }
    Symbol weights = gate(graph.parameter(parameters.get(parameters.size() - 1)), row);
    return add(gate, multiply(seen, weights));
  }

  /** Adds the hidden state's part of all the gates to the input's, in place. */
  private Symbol allGates() {
    int position = graph.declarations.product(product(HIDDEN_WEIGHT, HIDDEN_BIAS, 0, cell.gates()));
    Dataflow.Body body =
        (pass, in) ->
            Signal.numbers(pass.linear(position).addTo(in.get(0).value(), in.get(1).value()), null);
    return graph.add(fromInput.shape(), body, fromInput, hidden);
  }

  private Symbol fromHidden(Symbol source, int firstGate, int gates) {
    return linear(source, product(HIDDEN_WEIGHT, HIDDEN_BIAS, firstGate, gates));
  }

  private Product product(int weight, int bias, int firstGate, int gates) {
    int first = firstGate * cell.width();
    return Product.of(parameters.get(weight), parameters.get(bias), first, gates * cell.width());
  }

  private Symbol vector(int width) {
    return graph.source(Shape.numbers(Shape.Level.VECTOR, List.of(width)));
  }

  private Symbol linear(Symbol source, Product product) {
    return Products.linear(source, product, product.outputs(), graph);
  }

  private Symbol gate(Symbol gates, int number) {
    return graph.columns(gates, number * cell.width(), (number + 1) * cell.width());
  }

  private Symbol add(Symbol left, Symbol right) {
    return graph.apply("add", left, right);
  }

  private Symbol multiply(Symbol left, Symbol right) {
    return graph.apply("multiply", left, right);
  }
}
