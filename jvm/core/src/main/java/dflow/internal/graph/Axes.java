package dflow.internal.graph;

import dflow.internal.tape.Movement;
import dflow.internal.tape.Rowwise;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.IntUnaryOperator;

/** The operations along inner axes. Most are a gather of flat columns by a constant index. */
final class Axes {
  /**
   * An index that is made when it is first needed, since a stored blueprint may ask for a vast one.
   */
  private static final class Index {
    private final int size;
    private final IntUnaryOperator source;
    private volatile int[] values;

    Index(int size, IntUnaryOperator source) {
      this.size = size;
      this.source = source;
    }

    int[] values() {
      if (values == null) {
        int[] made = new int[size];
        Arrays.setAll(made, source);
        values = made;
      }
      return values;
    }
  }

  private Axes() {}

  /** The array of these axes in which each flat column comes from a flat column of x. */
  static Symbol gather(Dataflow graph, Symbol x, List<Integer> dims, IntUnaryOperator source) {
    Shape shape = Shape.numbers(x.shape().level(), dims);
    BitSet backward = x.shape().backward();
    for (int column = 0; !backward.isEmpty() && column < shape.width(); column++) {
      shape.backward().set(column, backward.get(source.applyAsInt(column)));
    }
    Index index = new Index(shape.width(), source);
    return graph.map(
        shape, x, (pass, value) -> Movement.gatherColumns(pass.tape(), value, index.values()));
  }

  static Symbol columns(Dataflow graph, Symbol x, int start, Shape shape) {
    return shape.leading() == 1
        ? graph.columns(x, start, start + shape.width())
        : take(graph, x, column -> start + column, shape);
  }

  /** Chosen positions of the last axis. */
  static Symbol take(Dataflow graph, Symbol x, IntUnaryOperator position, Shape shape) {
    int from = x.shape().last();
    int to = shape.last();
    return gather(graph, x, shape.dims(), at -> at / to * from + position.applyAsInt(at % to));
  }

  static Symbol transpose(Dataflow graph, Symbol x, List<Integer> axes) {
    int[] strides = strides(x.shape().dims());
    List<Integer> dims = axes.stream().map(x.shape().dims()::get).toList();
    return strided(graph, x, dims, axes.stream().mapToInt(axis -> strides[axis]).toArray());
  }

  /** Repeats x along the axes that it lacks, or where it has size 1. */
  static Symbol broadcast(Dataflow graph, Symbol x, List<Integer> dims) {
    List<Integer> own = x.shape().dims();
    if (x.shape().width() == Shape.numbers(x.shape().level(), dims).width()) {
      return x.as(dims);
    }
    int[] ownStrides = strides(own);
    int[] strides = new int[dims.size()];
    for (int axis = 0; axis < own.size(); axis++) {
      strides[dims.size() - own.size() + axis] = own.get(axis) == 1 ? 0 : ownStrides[axis];
    }
    return strided(graph, x, dims, strides);
  }

  /** The sum, mean, maximum or minimum of the last axis. */
  static Symbol reduce(Dataflow graph, String function, Symbol x) {
    int size = x.shape().last();
    if (function.equals("mean")) {
      return graph.apply("divide", reduce(graph, "sum", x), graph.literal(size));
    } else if (function.equals("min")) {
      return graph.apply("negative", reduce(graph, "max", graph.apply("negative", x)));
    }
    BiFunction<Tape, Value, Value> reduction =
        function.equals("sum") ? Rowwise.sum(size) : Rowwise.maximum(size);
    return graph.mapLast(
        x.shape().withLast(1), x, (pass, value) -> reduction.apply(pass.tape(), value));
  }

  private static Symbol strided(Dataflow graph, Symbol x, List<Integer> dims, int[] strides) {
    return gather(
        graph,
        x,
        dims,
        column -> {
          int source = 0;
          for (int axis = dims.size() - 1, left = column; axis >= 0; left /= dims.get(axis--)) {
            source += left % dims.get(axis) * strides[axis];
          }
          return source;
        });
  }

  private static int[] strides(List<Integer> dims) {
    int[] strides = new int[dims.size()];
    for (int axis = dims.size() - 1, stride = 1; axis >= 0; stride *= dims.get(axis--)) {
      strides[axis] = stride;
    }
    return strides;
  }
}
