package dflow.internal.graph;

import dflow.internal.tape.Rowwise;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** Spells each kind of node in primitive operations. The table has checked it, and gives shapes. */
final class Lowering {
  private Lowering() {}

  static Symbol lower(Node node, List<Symbol> inputs, Dataflow graph) {
    List<Shape> shapes = shapes(inputs);
    Kind kind = Kind.of(node);
    kind.checkInputs(node, shapes);
    graph.layer = node.name();
    graph.drops |=
        Stream.of("rate", "dropout", "word_dropout")
            .anyMatch(key -> node.has(key) && node.number(key) > 0);
    return graph.declarations.admit(
        node,
        shapes,
        () -> {
          if (node.kind().equals("scan")) {
            return Scan.lower(node, inputs, graph);
          } else if (node.kind().equals("within")) {
            return Within.lower(node, inputs, graph);
          }
          Shape shape = kind.shape(node, shapes, null);
          Symbol result = operations(node, inputs, shape, graph);
          return result.as(shape.withBackward(result.shape().backward()));
        });
  }

  static List<Shape> shapes(List<Symbol> symbols) {
    List<Shape> shapes = new ArrayList<>();
    for (Symbol symbol : symbols) {
      shapes.add(symbol.shape());
    }
    return shapes;
  }

  private static Symbol operations(Node node, List<Symbol> inputs, Shape shape, Dataflow graph) {
    Symbol x = inputs.isEmpty() ? null : inputs.get(0);
    return switch (node.kind()) {
      case "lstm", "gru", "rnn" -> Cells.lower(node, inputs, shape, graph);
      case "conv1d" -> StepLayers.activated(node, Convolution.lower(node, x, shape, graph), graph);
      case "attention" -> Attention.lower(node, inputs, shape, graph);
      case "crf" -> Crf.lower(node, x, graph);
      case "dense" -> StepLayers.activated(node, Products.dense(node, x, graph), graph);
      case "matmul" -> Products.matmul(x, inputs.get(1), shape, graph);
      case "embedding" -> StepLayers.embedding(node, x, shape, graph);
      case "layer_norm" -> StepLayers.layerNorm(node, x, graph);
      case "activation" -> StepLayers.activation(node, x, graph);
      case "affine" -> StepLayers.affine(node, x, graph);
      case "dropout" -> StepLayers.dropout(node, x, graph);
      case "labels" -> x.as(shape);
      case "block", "reshape" -> x;
      case "abbreviate" -> TimeLayers.abbreviate(x, shape, graph);
      case "pool" -> TimeLayers.pool(node.text("kind"), x, shape, graph);
      case "repeat" -> TimeLayers.repeat(node.count("steps"), x, shape, graph);
      case "unflatten" -> TimeLayers.unflatten(node.count("steps"), x, shape, graph);
      case "reverse" -> TimeLayers.reverse(x, shape, graph);
      case "concat" -> Joins.concat(inputs, shape, graph);
      case "add", "subtract", "multiply" -> Joins.arithmetic(node.kind(), inputs, shape, graph);
      case "elementwise" -> Joins.elementwise(node.text("function"), inputs, shape, graph);
      case "parameter" -> graph.parameter(graph.declarations.parameter(node, "", shape.dims()));
      case "constant" -> graph.constant(shape.dims(), node.numbers("values"));
      case "columns" -> Axes.columns(graph, x, node.count("start"), shape);
      case "take" -> Axes.take(graph, x, node.counts("columns")::get, shape);
      case "transpose" -> Axes.transpose(graph, x, node.counts("axes"));
      case "reduce" -> Axes.reduce(graph, node.text("function"), x);
      case "cumsum" -> graph.mapLast(shape, x, (pass, in) -> Rowwise.cumsum(pass.tape(), in));
      case "sort" -> graph.mapLast(shape, x, (pass, in) -> Rowwise.sort(pass.tape(), in));
      default -> throw node.invalid("cannot be here");
    };
  }
}
