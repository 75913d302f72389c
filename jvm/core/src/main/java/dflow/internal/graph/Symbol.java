package dflow.internal.graph;

import java.util.List;

/**
 * A value that will be computed: its slot in a {@link Dataflow}, and a shape of the slot's size.
 */
record Symbol(int slot, Shape shape) {
  /** The same values, seen in another shape. */
  Symbol as(Shape other) {
    return new Symbol(slot, other);
  }

  Symbol as(List<Integer> dims) {
    return as(new Shape(shape.level(), false, dims, shape.backward()));
  }
}
