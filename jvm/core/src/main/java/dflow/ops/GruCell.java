package dflow.ops;

import static dflow.internal.Arguments.given;

import dflow.Scope;
import dflow.internal.engine.Device;
import dflow.internal.engine.Scopes;
import dflow.internal.ops.GruSignature;
import dflow.internal.ops.GruStep;
import dflow.internal.ops.Operand;
import java.util.List;
import java.util.Map;

/**
 * One step of a GRU, as ND4J's {@code gruCell} and TensorFlow's {@code GRUBlockCell} define it.
 *
 * <pre>
 * [r, u] = sigmoid([x, hLast] · ruWeight + ruBias)
 * c = tanh([x, r * hLast] · cWeight + cBias)
 * h = u * hLast + (1 - u) * c
 * </pre>
 */
public final class GruCell {
  /** The reset gate, update gate, candidate and new state, each {@code [batch, H]}. */
  public record Outputs(FloatArray r, FloatArray u, FloatArray c, FloatArray h) {}

  /** The gradients of the six inputs, each shaped like its input. */
  public record Gradients(FloatArray x, FloatArray hLast, GruWeights weights) {}

  private GruCell() {}

  /** One step, from x {@code [batch, I]} and hLast {@code [batch, H]}. */
  public static Outputs forward(Scope scope, FloatArray x, FloatArray hLast, GruWeights weights) {
    List<FloatArray> results =
        FloatArray.resultsOf(GruStep.forward(device(scope), inputs(x, hLast, weights)));
    return new Outputs(results.get(0), results.get(1), results.get(2), results.get(3));
  }

  /**
   * The gradients of the inputs. Each of {@code gradients} is what reaches that output from outside
   * the cell, or null for zeros.
   */
  public static Gradients backprop(
      Scope scope, FloatArray x, FloatArray hLast, GruWeights weights, Outputs gradients) {
    given("gradients", gradients);
    List<Operand> given = FloatArray.operands(gradients.r, gradients.u, gradients.c, gradients.h);
    List<FloatArray> results =
        FloatArray.resultsOf(GruStep.backward(device(scope), inputs(x, hLast, weights), given));
    return new Gradients(
        results.get(0),
        results.get(1),
        new GruWeights(results.get(2), results.get(3), results.get(4), results.get(5)));
  }

  /** The four outputs' shapes, from the six inputs'. A batch size of -1 is unknown. */
  public static List<List<Integer>> outputShapes(List<List<Integer>> inputShapes) {
    return GruSignature.shapes(given("inputShapes", inputShapes));
  }

  /** The four outputs' types, from the names of the six inputs', such as {@code "float32"}. */
  public static List<String> outputTypes(List<String> inputTypes) {
    return GruSignature.types(given("inputTypes", inputTypes));
  }

  /** The operator's name under {@code "nd4j"}, {@code "tensorflow"} and {@code "onnx"}. */
  public static Map<String, String> names() {
    return GruSignature.NAMES;
  }

  private static Device device(Scope scope) {
    return Scopes.deviceOf(given("scope", scope));
  }

  private static List<Operand> inputs(FloatArray x, FloatArray hLast, GruWeights weights) {
    given("weights", weights);
    return FloatArray.operands(
        x, hLast, weights.ruWeight(), weights.cWeight(), weights.ruBias(), weights.cBias());
  }
}
