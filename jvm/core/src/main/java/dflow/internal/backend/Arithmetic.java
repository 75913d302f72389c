package dflow.internal.backend;

/** The elementwise operations on two tensors. */
public enum Arithmetic {
  ADD,
  SUBTRACT,
  MULTIPLY
}
