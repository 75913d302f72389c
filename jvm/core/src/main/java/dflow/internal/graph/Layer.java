package dflow.internal.graph;

import dflow.internal.tape.Algebra;
import java.util.List;
import java.util.function.IntBinaryOperator;

/**
 * A node, lowered: its output's shape, and the operations that compute it.
 *
 * @param pointwise the same as a term of a formula, or null if it cannot be one
 */
record Layer(Shape shape, Body body, Pointwise pointwise) {
  /** Runs the layer's operations on a pass's tape. */
  interface Body {
    Signal apply(Pass pass, List<Signal> arguments);
  }

  /** A layer whose every column depends on one column of each argument. */
  interface Pointwise {
    /** {@code operand} gives the term for an argument's number, shifted by some columns. */
    int term(Algebra algebra, IntBinaryOperator operand);
  }

  Layer(Shape shape, Body body) {
    this(shape, body, null);
  }

  /** One layer, or two of one shape in a row. */
  static Layer chain(List<Layer> layers) {
    Layer first = layers.get(0);
    Body last = layers.get(layers.size() - 1).body;
    return layers.size() == 1
        ? first
        : new Layer(
            first.shape,
            (pass, arguments) -> last.apply(pass, List.of(first.body.apply(pass, arguments))));
  }

  Layer fusingAs(Pointwise formula) {
    return new Layer(shape, body, formula);
  }
}
