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

  /** A layer's output, with the columns that run backward marked. */
  Shape marked(Shape shape) {
    BitSet backward = new BitSet();
    int last = shape.last();
    for (int end = last; (this == BACKWARD || this == BOTH) && end <= shape.width(); end += last) {
      backward.set(end - (this == BOTH ? last / 2 : last), end);
    }
    return shape.withBackward(backward);
  }
}
