package dflow.internal.graph;

import java.util.BitSet;
import java.util.List;

/** Which way through time a recurrent layer runs. */
enum Direction {
  FORWARD(false),
  BACKWARD(true),
  BOTH(false, true),
  SUM(false, true);

  /** For each sweep of a layer, whether it runs backward. */
  final List<Boolean> reversed;

  Direction(Boolean... reversed) {
    this.reversed = List.of(reversed);
  }

  /** What ends the parameter names of each sweep. */
  List<String> suffixes() {
    return List.of("", "_reverse").subList(0, reversed.size());
  }

  /** A layer's output, when each sweep's has this width. */
  Shape shape(int sweepWidth) {
    int width = Math.multiplyExact(sweepWidth, this == BOTH ? 2 : 1);
    BitSet backward = new BitSet();
    if (this == BACKWARD || this == BOTH) {
      backward.set(width - sweepWidth, width);
    }
    return Shape.numbers(true, width).withBackward(backward);
  }
}
