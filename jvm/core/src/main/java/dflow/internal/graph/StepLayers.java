package dflow.internal.graph;

import dflow.internal.backend.Mask;
import dflow.internal.table.Table;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Rowwise;
import java.util.List;

/** The layers that treat each step, or each vector, by itself. */
final class StepLayers {
  private StepLayers() {}

  /** The result of a dense layer or a convolution, after any activation that the node has. */
  static Symbol activated(Node node, Symbol x, Dataflow graph) {
    if (!node.has("activation")) {
      return x;
    }
    String kind = node.text("activation");
    return activation(kind, kind.equals("elu") ? 1f : 0.01f, x, graph);
  }

  static Symbol activation(Node node, Symbol x, Dataflow graph) {
    float alpha = node.has("alpha") ? node.number("alpha") : 0f;
    return activation(node.text("kind"), alpha, x, graph).as(x.shape());
  }

  static Symbol activation(String kind, float alpha, Symbol x, Dataflow graph) {
    if (kind.endsWith("softmax")) {
      boolean logarithm = kind.startsWith("log");
      return graph.mapLast(
          x.shape(), x, (pass, value) -> Rowwise.softmax(pass.tape(), logarithm, value));
    }
    return Table.slopes(kind).size() == 2
        ? graph.apply(kind, x, graph.literal(alpha))
        : graph.apply(kind, x);
  }

  static Symbol embedding(Node node, Symbol x, Shape shape, Dataflow graph) {
    List<Integer> dims = List.of(x.shape().width(), shape.width());
    int table = graph.declarations.parameter(node, "weight", dims);
    float rate = node.number("word_dropout");
    Dataflow.Body body =
        (pass, arguments) -> {
          Signal in = arguments.get(0);
          int[] ids = in.ids();
          Mask mask = pass.mask(node.name(), rate, in.packing(), ids.length);
          if (mask != null) {
            ids = ids.clone();
            for (int token = 0; token < ids.length; token++) {
              ids[token] = mask.keeps(token, 0) ? ids[token] : 0;
            }
          }
          return in.with(Movement.gather(pass.tape(), pass.parameter(table), ids));
        };
    return graph.add(shape, body, x);
  }

  static Symbol layerNorm(Node node, Symbol x, Dataflow graph) {
    List<Integer> dims = List.of(x.shape().last());
    Symbol weight = graph.parameter(graph.declarations.parameter(node, "weight", dims));
    Symbol bias = graph.parameter(graph.declarations.parameter(node, "bias", dims));
    float epsilon = node.number("epsilon");
    Symbol normal =
        graph.mapLast(x.shape(), x, (pass, in) -> Rowwise.normalize(pass.tape(), in, epsilon));
    return graph.apply("add", graph.apply("multiply", normal, weight), bias);
  }

  static Symbol affine(Node node, Symbol x, Dataflow graph) {
    float[] scale = node.numbers("scale");
    float[] shift = node.numbers("shift");
    Symbol scaled = graph.apply("multiply", x, graph.constant(List.of(scale.length), scale));
    return graph.apply("add", scaled, graph.constant(List.of(shift.length), shift)).as(x.shape());
  }

  static Symbol dropout(Node node, Symbol x, Dataflow graph) {
    float rate = node.number("rate");
    Symbol rows = graph.perRow(x);
    return graph.add(rows.shape(), (pass, in) -> pass.dropout(node.name(), rate, in.get(0)), rows);
  }
}
