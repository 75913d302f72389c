package dflow.internal.graph;

import dflow.internal.backend.Tensor;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.List;

/** The nodes that multiply matrices. */
final class Products {
  private Products() {}

  static Symbol dense(Node node, Symbol x, Dataflow graph) {
    int width = node.count("width");
    int weight = graph.declarations.parameter(node, "weight", List.of(width, x.shape().last()));
    int bias = node.flag("bias") ? graph.declarations.parameter(node, "bias", List.of(width)) : -1;
    return linear(x, Product.of(weight, bias, 0, width), width, graph);
  }

  /** A product with prepared weights, which gives a last axis of this width. */
  static Symbol linear(Symbol x, Product product, int width, Dataflow graph) {
    int position = graph.declarations.product(product);
    return graph.mapLast(
        x.shape().withLast(width), x, (pass, value) -> pass.linear(position).apply(value));
  }

  /** NumPy's matmul of the arrays in each row or step. */
  static Symbol matmul(Symbol left, Symbol right, Shape shape, Dataflow graph) {
    List<Integer> first = left.shape().dims();
    List<Integer> second = right.shape().dims();
    if (right.shape().fixed() && second.size() <= 2) {
      return byMatrix(left, right, false, graph);
    } else if (left.shape().fixed() && first.size() <= 2 && second.size() == 1) {
      return byMatrix(right, left, true, graph);
    }
    int depth = left.shape().last();
    int height = first.size() == 1 ? 1 : first.get(first.size() - 2);
    int width = second.size() == 1 ? 1 : right.shape().last();
    List<Integer> stack =
        shape.dims().subList(0, Math.max(2, Math.max(first.size(), second.size())) - 2);
    List<Symbol> factors =
        List.of(
            stacked(left, stack, height, depth, graph), stacked(right, stack, depth, width, graph));
    return Joins.join(
        factors,
        shape,
        graph,
        (tape, values) -> {
          Value one = Movement.reshape(tape, values.get(0), height * depth);
          Value other = Movement.reshape(tape, values.get(1), depth * width);
          return Movement.reshape(
              tape, Calculation.matmulEach(tape, one, other, depth), shape.width());
        });
  }

  /** A factor as a stack of matrices, broadcast to the result's stack. */
  private static Symbol stacked(
      Symbol x, List<Integer> stack, int rows, int columns, Dataflow graph) {
    List<Integer> dims = new ArrayList<>(stack);
    dims.addAll(List.of(rows, columns));
    Tensor.checkSize((long) dims.stream().mapToDouble(size -> size).reduce(1, (a, b) -> a * b));
    boolean vector = x.shape().dims().size() == 1;
    return Axes.broadcast(graph, vector ? x.as(List.of(rows, columns)) : x, dims);
  }

  /**
   * The last axis of x times one matrix, or its transpose, which is a single product for a batch.
   */
  private static Symbol byMatrix(Symbol x, Symbol matrix, boolean transposed, Dataflow graph) {
    int depth = x.shape().last();
    int width = matrix.shape().width() / depth;
    int parameter = graph.parameterOf(matrix);
    if (parameter >= 0 && matrix.shape().dims().size() == 2) {
      int rows = matrix.shape().dims().get(0);
      return linear(x, new Product(parameter, -1, 0, rows, 1, !transposed), width, graph);
    }
    Shape shape = x.shape().withLast(width);
    Dataflow.Body body =
        (pass, in) -> {
          Tape tape = pass.tape();
          Value rows = Movement.reshape(tape, in.get(0).value(), depth);
          Value factor = Movement.reshape(tape, in.get(1).value(), transposed ? depth : width);
          Value product = Calculation.matmul(tape, rows, factor, transposed);
          return in.get(0).with(Movement.reshape(tape, product, shape.width()));
        };
    return graph.add(shape, body, x, matrix);
  }
}
