package dflow.internal.graph;

import java.util.List;

/** A node, lowered: its output's shape, and the operations that compute it. */
record Layer(Shape shape, Body body) {
  /** Runs the layer's operations on a pass's tape. */
  interface Body {
    Signal apply(Pass pass, List<Signal> arguments);
  }
}
