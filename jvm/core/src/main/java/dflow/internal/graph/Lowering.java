package dflow.internal.graph;

import dflow.FormatException;
import dflow.internal.backend.Activation;
import dflow.internal.backend.Arithmetic;
import java.util.List;
import java.util.Set;

/** The table of layer kinds. */
final class Lowering {
  private static final Set<String> ACTIVATED = Set.of("dense", "conv1d");

  private Lowering() {}

  /** A node's layer, followed by a second if the node has an {@code activation} of its own. */
  static List<Layer> lower(Node node, List<Shape> shapes, Declarations declarations) {
    Layer layer = declarations.admit(node, shapes, () -> main(node, shapes, declarations));
    if (!ACTIVATED.contains(node.kind()) || !node.has("activation")) {
      return List.of(layer);
    }
    Activation.Kind kind = node.choice("activation", Activation.Kind.class);
    Activation activation = new Activation(kind, kind == Activation.Kind.ELU ? 1f : 0.01f);
    return List.of(layer, StepLayers.activation(layer.shape(), activation));
  }

  private static Layer main(Node node, List<Shape> shapes, Declarations declarations) {
    Shape first = shapes.get(0);
    for (Shape shape : shapes) {
      node.require(shape.ids() == node.kind().equals("embedding"), "confuses ids and numbers");
    }
    return switch (node.kind()) {
      case "lstm", "gru", "rnn" -> Cells.lower(node, first, declarations);
      case "scan" -> Scan.lower(node, shapes, declarations);
      case "conv1d" -> Convolution.lower(node, first, declarations);
      case "dense" -> StepLayers.dense(node, first, declarations);
      case "embedding" -> StepLayers.embedding(node, first, declarations);
      case "layer_norm" -> StepLayers.layerNorm(node, first, declarations);
      case "activation" -> StepLayers.activation(node, first);
      case "affine" -> StepLayers.affine(node, first);
      case "columns" -> StepLayers.columns(node, first);
      case "dropout" -> StepLayers.dropout(node, first);
      case "labels" -> StepLayers.labels(node, first);
      case "abbreviate" -> TimeLayers.abbreviate(node, first);
      case "pool" -> TimeLayers.pool(node, first);
      case "repeat" -> TimeLayers.repeat(node, first);
      case "unflatten" -> TimeLayers.unflatten(node, first);
      case "reverse" -> TimeLayers.reverse(node, first);
      case "concat" -> Joins.concat(node, shapes);
      case "add" -> Joins.arithmetic(node, shapes, Arithmetic.ADD);
      case "subtract" -> Joins.arithmetic(node, shapes, Arithmetic.SUBTRACT);
      case "multiply" -> Joins.arithmetic(node, shapes, Arithmetic.MULTIPLY);
      default ->
          throw new FormatException(
              "Layer '%s' is of the unknown kind '%s'. Upgrade dflow."
                  .formatted(node.name(), node.kind()));
    };
  }
}
