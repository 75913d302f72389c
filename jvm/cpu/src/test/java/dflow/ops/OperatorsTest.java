package dflow.ops;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.ClosedException;
import dflow.DflowException;
import dflow.Scope;
import dflow.ShapeException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.Function;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** The Java face of the operators. Python's tests hold their numbers to a float64 reference. */
class OperatorsTest {
  private static final int[] LENGTHS = {4, 0, 2};
  private static final CudnnRnn RNN =
      new CudnnRnn().direction("bidirectional").numProj(2).timeMajor(false).dropout(0.25f).seed(3);

  private final Random random = new Random(1);
  private final long memoryBefore = Scope.memory();
  private final Scope scope = Scope.cpu(1);
  private final List<FloatArray> inputs =
      List.of(normal(3, 4, 6), normal(3, 4, 2), normal(3, 4, 5), normal(RNN.paramsSize(2, 5, 6)));

  @AfterEach
  void freesEverything() {
    scope.close();
    assertEquals(memoryBefore, Scope.memory());
  }

  @Test
  void gruCellGradientsMatchDifferences() {
    List<FloatArray> six =
        List.of(normal(4, 3), normal(4, 2), normal(5, 4), normal(5, 2), normal(4), normal(2));
    List<FloatArray> given = List.of(normal(4, 2), normal(4, 2), normal(4, 2), normal(4, 2));
    GruCell.Gradients found =
        GruCell.backprop(
            scope,
            six.get(0),
            six.get(1),
            weights(six),
            new GruCell.Outputs(given.get(0), given.get(1), given.get(2), given.get(3)));
    GruWeights weights = found.weights();
    assertSlopes(
        at -> {
          GruCell.Outputs cell = GruCell.forward(scope, at.get(0), at.get(1), weights(at));
          return List.of(cell.r(), cell.u(), cell.c(), cell.h());
        },
        six,
        given,
        List.of(
            found.x(),
            found.hLast(),
            weights.ruWeight(),
            weights.cWeight(),
            weights.ruBias(),
            weights.cBias()));
    assertEquals(
        Collections.nCopies(4, List.of(4, 2)),
        GruCell.outputShapes(six.stream().map(FloatArray::shape).toList()));
  }

  @Test
  void cudnnGradientsMatchDifferencesAndRepeat() {
    CudnnRnn.Outputs outputs = forward(RNN, inputs);
    CudnnRnn.Gradients found = backprop(RNN, outputs);
    assertEquals(found, backprop(RNN, outputs));
    assertSlopes(
        at -> arrays(forward(RNN, at)),
        inputs,
        arrays(outputs),
        List.of(
            found.inputBackprop(),
            found.inputHBackprop(),
            found.inputCBackprop(),
            found.paramsBackprop()));
  }

  @Test
  void twoReluLayersGiveTheKnownAnswer() {
    CudnnRnn rnn = new CudnnRnn().rnnMode("rnn_relu").isTraining(false);
    List<FloatArray> weights =
        List.of(
            square(.1f, .3f, .2f, .4f),
            square(100, 300, 200, 400),
            square(.3f, .5f, .4f, .6f),
            square(.01f, .03f, .02f, .04f));
    FloatArray none = FloatArray.zeros(2);
    List<FloatArray> biases =
        List.of(
            FloatArray.of(new float[] {.3f, .7f}, 2),
            none,
            none,
            FloatArray.of(new float[] {1, 2}, 2));
    FloatArray params = rnn.canonicalToParams(2, 2, 2, weights, biases);
    assertEquals(
        new CudnnRnn.CanonicalParams(weights, biases), rnn.paramsToCanonical(2, 2, 2, params));

    FloatArray x = FloatArray.of(new float[] {2, 3, .2f, .3f}, 2, 1, 2);
    CudnnRnn.Outputs outputs =
        rnn.forward(scope, x, FloatArray.zeros(2, 1, 2), null, params, new int[] {2});
    assertArrayEquals(
        new float[] {2.57f, 3.94f, 850.697f, 1054.889f}, outputs.output().values(), 1e-3f);
    assertNull(outputs.reserveSpace());
  }

  @Test
  void eachOptionReachesTheOperator() {
    FloatArray output = forward(RNN, inputs).output();
    assertEquals(output, forward(RNN.seed(3), inputs).output());
    for (CudnnRnn other : List.of(RNN.seed(4), RNN.seed2(1), RNN.isTraining(false))) {
      assertNotEquals(output, forward(other, inputs).output());
    }
    assertEquals(4 * 5 * (5 + 2), new CudnnRnn().inputMode("skip_input").paramsSize(1, 5, 5));
  }

  @Test
  void refusesAReserveThatDoesNotFit() {
    CudnnRnn.Outputs first = forward(RNN, inputs);
    CudnnRnn.Outputs second = forward(RNN, inputs);
    assertRefused("made with seed2=0, got 1", () -> backprop(RNN.seed2(1), first));
    assertRefused("is_training", () -> backprop(RNN, forward(RNN.isTraining(false), inputs)));
    first.reserveSpace().close();
    assertThrows(ClosedException.class, () -> backprop(RNN, first));
    backprop(RNN, second);
    scope.close();
    assertThrows(ClosedException.class, () -> backprop(RNN, second));
    assertThrows(ClosedException.class, () -> forward(RNN, inputs));
  }

  @Test
  void refusesBadArguments() {
    FloatArray x = normal(1, 1);
    assertRefused("rnn_mode must be", () -> RNN.rnnMode(null));
    assertRefused("dropout must be", () -> RNN.dropout(Float.NaN));
    assertRefused("scope is required", () -> RNN.forward(null, x, x, x, x, LENGTHS));
    assertRefused(
        "sequence_lengths is required", () -> RNN.forward(scope, inputs.get(0), x, x, x, null));
    assertRefused("weights is required", () -> GruCell.forward(scope, x, x, null));
    assertRefused(
        "c_bias is required", () -> GruCell.forward(scope, x, x, new GruWeights(x, x, x, null)));
    assertThrows(ShapeException.class, () -> FloatArray.of(new float[5], 2, 3));
    assertThrows(ShapeException.class, () -> FloatArray.zeros(-2, -3));
  }

  /** Each gradient gives the slope of the outputs, weighted by {@code given}, along some line. */
  private void assertSlopes(
      Function<List<FloatArray>, List<FloatArray>> function,
      List<FloatArray> point,
      List<FloatArray> given,
      List<FloatArray> gradients) {
    float step = 1e-2f;
    for (int index = 0; index < point.size(); index++) {
      FloatArray direction = normal(extents(point.get(index)));
      double ahead = dot(function.apply(moved(point, index, direction, step)), given);
      double behind = dot(function.apply(moved(point, index, direction, -step)), given);
      double slope = dot(List.of(gradients.get(index)), List.of(direction));
      assertEquals((ahead - behind) / (2 * step), slope, 2e-3 * Math.max(1, Math.abs(slope)));
    }
  }

  private static List<FloatArray> moved(
      List<FloatArray> point, int index, FloatArray direction, float step) {
    float[] values = point.get(index).values();
    float[] change = direction.values();
    for (int at = 0; at < values.length; at++) {
      values[at] += step * change[at];
    }
    List<FloatArray> result = new ArrayList<>(point);
    result.set(index, FloatArray.of(values, extents(direction)));
    return result;
  }

  private static double dot(List<FloatArray> left, List<FloatArray> right) {
    double sum = 0;
    for (int index = 0; index < left.size(); index++) {
      float[] first = left.get(index).values();
      float[] second = right.get(index).values();
      for (int at = 0; at < first.length; at++) {
        sum += (double) first[at] * second[at];
      }
    }
    return sum;
  }

  private static void assertRefused(String message, Executable call) {
    String actual = assertThrows(DflowException.class, call).getMessage();
    assertTrue(actual.contains(message), actual);
  }

  private CudnnRnn.Outputs forward(CudnnRnn rnn, List<FloatArray> at) {
    return rnn.forward(scope, at.get(0), at.get(1), at.get(2), at.get(3), LENGTHS);
  }

  /** With each output as its own gradient. */
  private CudnnRnn.Gradients backprop(CudnnRnn rnn, CudnnRnn.Outputs y) {
    return rnn.backprop(
        inputs.get(0),
        inputs.get(1),
        inputs.get(2),
        inputs.get(3),
        LENGTHS,
        y.output(),
        y.outputH(),
        y.outputC(),
        y.output(),
        y.outputH(),
        y.outputC(),
        y.reserveSpace(),
        y.hostReserved());
  }

  private static List<FloatArray> arrays(CudnnRnn.Outputs outputs) {
    return List.of(outputs.output(), outputs.outputH(), outputs.outputC());
  }

  private static GruWeights weights(List<FloatArray> six) {
    return new GruWeights(six.get(2), six.get(3), six.get(4), six.get(5));
  }

  private static FloatArray square(float... values) {
    return FloatArray.of(values, 2, 2);
  }

  private static int[] extents(FloatArray array) {
    return array.shape().stream().mapToInt(Integer::intValue).toArray();
  }

  private FloatArray normal(int... shape) {
    float[] values = FloatArray.zeros(shape).values();
    for (int index = 0; index < values.length; index++) {
      values[index] = (float) random.nextGaussian(0, 0.5);
    }
    return FloatArray.of(values, shape);
  }
}
