package dflow.internal.graph;

import dflow.internal.tape.Packing;
import dflow.internal.tape.Value;

/**
 * What flows from one layer to the next: numbers or ids.
 *
 * @param packing null for one vector or id per row, which stay in the caller's order
 */
public record Signal(Value value, int[] ids, Packing packing) {
  static Signal numbers(Value value, Packing packing) {
    return new Signal(value, null, packing);
  }

  /** Other numbers, at the same rows and steps. */
  Signal with(Value other) {
    return numbers(other, packing);
  }
}
