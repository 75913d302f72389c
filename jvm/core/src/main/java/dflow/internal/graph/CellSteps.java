package dflow.internal.graph;

import static dflow.internal.backend.Activation.Kind.LEAKY_RELU;
import static dflow.internal.backend.Activation.Kind.SIGMOID;
import static dflow.internal.backend.Activation.Kind.TANH;
import static dflow.internal.backend.Cell.HIDDEN_BIAS;
import static dflow.internal.backend.Cell.HIDDEN_WEIGHT;
import static dflow.internal.backend.Cell.INPUT_BIAS;
import static dflow.internal.backend.Cell.INPUT_WEIGHT;
import static dflow.internal.backend.Cell.PROJECTION;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Cell;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Value;
import java.util.List;

/** The equations of the built-in cells, as the steps that a user would give to scan. */
final class CellSteps {
  // The first slots of a step.
  private static final int INPUT = 0;
  private static final int HIDDEN = 1;
  private static final int MEMORY = 2;

  private final Node node;
  private final Cell cell;
  private final List<Integer> parameters;
  private final Declarations declarations;
  private final StepGraph graph;

  private CellSteps(Node node, Program.BoundCell bound, Declarations declarations) {
    this.node = node;
    this.declarations = declarations;
    cell = bound.cell();
    parameters = bound.parameters();
    List<Integer> state = List.of(cell.outputWidth(), cell.width());
    graph = new StepGraph(cell.inputWidth(), state.subList(0, cell.hasMemory() ? 2 : 1), List.of());
  }

  static Stepper of(Node node, Program.BoundCell bound, Declarations declarations) {
    CellSteps steps = new CellSteps(node, bound, declarations);
    int fromInput =
        steps.linear(INPUT, steps.product(INPUT_WEIGHT, INPUT_BIAS, 0, bound.cell().gates()));
    return switch (bound.cell().kind()) {
      case LSTM -> steps.lstm(fromInput);
      case GRU_AFTER -> steps.gru(fromInput, true);
      case GRU_BEFORE -> steps.gru(fromInput, false);
      case TANH -> steps.plain(fromInput, TANH);
      case RELU -> steps.plain(fromInput, LEAKY_RELU);
      case SIGMOID -> steps.plain(fromInput, SIGMOID);
    };
  }

  private Stepper lstm(int fromInput) {
    int gates = plusHidden(fromInput);
    int admit = apply(SIGMOID, peep(gate(gates, 0), 0, MEMORY));
    int keep = apply(SIGMOID, peep(gate(gates, 1), 1, MEMORY));
    int memory = add(multiply(keep, MEMORY), multiply(admit, apply(TANH, gate(gates, 2))));
    int show = apply(SIGMOID, peep(gate(gates, 3), 2, memory));
    int hidden = multiply(show, apply(TANH, memory));
    if (cell.projection() > 0) {
      hidden = linear(hidden, new Product(parameters.get(PROJECTION), -1, 0, cell.projection(), 1));
    }
    return new Stepper(graph, hidden, hidden, memory);
  }

  private Stepper gru(int fromInput, boolean resetAfter) {
    int recurrent = fromHidden(HIDDEN, 0, resetAfter ? 3 : 2);
    int reset = apply(SIGMOID, add(gate(fromInput, 0), gate(recurrent, 0)));
    int keep = apply(SIGMOID, add(gate(fromInput, 1), gate(recurrent, 1)));
    int recalled =
        resetAfter
            ? multiply(reset, gate(recurrent, 2))
            : fromHidden(multiply(reset, HIDDEN), 2, 1);
    int fresh = apply(TANH, add(gate(fromInput, 2), recalled));
    int hidden = add(fresh, multiply(keep, join(Arithmetic.SUBTRACT, HIDDEN, fresh)));
    return new Stepper(graph, hidden, hidden);
  }

  private Stepper plain(int fromInput, Activation.Kind function) {
    int hidden = apply(function, plusHidden(fromInput));
    return new Stepper(graph, hidden, hidden);
  }

  /** A gate, plus the memory through one row of the peepholes if the cell has any. */
  private int peep(int gate, int row, int memory) {
    if (!cell.peephole()) {
      return gate;
    }
    int position = parameters.get(parameters.size() - 1);
    Layer.Body forEachRow =
        (pass, arguments) -> {
          Value weights = Movement.rows(pass.tape(), pass.parameter(position), row, 1);
          return Signal.numbers(Movement.gather(pass.tape(), weights, new int[pass.rows()]), null);
        };
    return add(gate, multiply(graph.add(new Layer(graph.shape(memory), forEachRow)), memory));
  }

  /** Adds the hidden state's part of all the gates to the input's, in place. */
  private int plusHidden(int fromInput) {
    int position = declarations.product(product(HIDDEN_WEIGHT, HIDDEN_BIAS, 0, cell.gates()));
    Layer.Body body =
        (pass, arguments) ->
            Signal.numbers(
                pass.linear(position).addTo(arguments.get(0).value(), arguments.get(1).value()),
                null);
    return graph.add(new Layer(graph.shape(fromInput), body), fromInput, HIDDEN);
  }

  private int fromHidden(int source, int firstGate, int gates) {
    return linear(source, product(HIDDEN_WEIGHT, HIDDEN_BIAS, firstGate, gates));
  }

  private Product product(int weight, int bias, int firstGate, int gates) {
    int first = firstGate * cell.width();
    return new Product(
        parameters.get(weight), parameters.get(bias), first, gates * cell.width(), 1);
  }

  private int linear(int source, Product product) {
    return graph.add(StepLayers.linear(graph.shape(source), product, declarations), source);
  }

  private int gate(int gates, int number) {
    int start = number * cell.width();
    return graph.add(StepLayers.columns(graph.shape(gates), start, start + cell.width()), gates);
  }

  private int apply(Activation.Kind function, int argument) {
    Activation activation = new Activation(function, cell.alpha());
    return graph.add(StepLayers.activation(graph.shape(argument), activation), argument);
  }

  private int add(int left, int right) {
    return join(Arithmetic.ADD, left, right);
  }

  private int multiply(int left, int right) {
    return join(Arithmetic.MULTIPLY, left, right);
  }

  private int join(Arithmetic operation, int left, int right) {
    List<Shape> shapes = List.of(graph.shape(left), graph.shape(right));
    return graph.add(Joins.arithmetic(node, shapes, operation), left, right);
  }
}
