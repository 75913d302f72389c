package dflow;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import dflow.internal.graph.Program;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.util.Arrays;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** tests/jvm/test_java.py compares the updates with Python and the gradient with the reference. */
class TrainingTest extends Streams {
  private final Batch x = Batch.sequences(X[0], Arrays.copyOf(X[1], 5), X[2]);
  private final Batch y = Batch.flat(Arrays.copyOf(x.toFlat(), 29 * 2), 2).group(x.lengths());
  private final Training training =
      scope.train(MODEL, Loss.mse(), Optimizer.sgd(0.5, 0.9).clipNorm(0.1));

  @Test
  void theGradientsOfPartsMakeTheUpdateOfTheWhole() {
    Gradient sum = grad().plus(grad(1)).plus(grad()).plus(grad(2, 0));
    assertEquals(29 * 2, sum.targets());
    assertEquals(training.step(x, y), sum.loss(), 1e-6);
    Training spread = scope.train(MODEL, Loss.mse(), Optimizer.sgd(0.5, 0.9).clipNorm(0.1));
    spread.apply(grad());
    spread.apply(sum);
    assertEquals(1, spread.updates());
    assertArrayEquals(predict(training.model()), predict(spread.model()), 1e-6f);
  }

  @Test
  void aLongChainOfGradientsKeepsItsDigits() {
    Gradient one = grad(1);
    Gradient other = grad(2);
    Gradient sum = one.plus(other);
    Gradient chain = sum;
    for (int count = 0; count < 20_000; count++) {
      chain = chain.plus(one).plus(other);
    }
    for (Program.Parameter parameter : MODEL.program.parameters()) {
      float[] expected = sum.get(parameter.name());
      float[] found = chain.get(parameter.name());
      for (int index = 0; index < expected.length; index++) {
        assertEquals(expected[index], found[index], Math.ulp(expected[index]));
      }
    }
  }

  @Test
  void aTrainedModelIsSavedAndLoadedThroughStreams() {
    training.epoch(x, y, 2);
    assertEquals(2, training.updates());
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    training.model().save(bytes);
    Model loaded = Model.load(new ByteArrayInputStream(bytes.toByteArray()));
    assertNotEquals(MODEL.digest(), loaded.digest());
    assertArrayEquals(predict(training.model()), predict(loaded));
  }

  @Test
  void aRefusedBatchChangesNoWeight() {
    float[] huge = y.toFlat();
    Arrays.fill(huge, 3e38f);
    assertRefused(
        ShapeException.class,
        "12 steps in row 0, got 5",
        () -> training.step(x, y.select(1, 0, 2)));
    assertRefused(ShapeException.class, "has 1 rows", () -> training.epoch(x, y.select(0), 1));
    assertRefused(ShapeException.class, "width 2, got 3", () -> training.step(x, x));
    assertRefused(
        DflowException.class,
        "non-finite",
        () -> training.step(x, Batch.flat(huge, 2).group(x.lengths())));
    assertEquals(MODEL.digest(), training.model().digest());
  }

  @Test
  void aTargetOfTheWrongLengthIsNamedByTheCallersRow() {
    Batch shorter = Batch.flat(new float[28 * 2], 2).group(12, 5, 11);
    String fault = "12 steps in row 2, got 11";
    assertRefused(ShapeException.class, fault, () -> training.step(x, shorter));
    assertRefused(ShapeException.class, fault, () -> training.loss(x, shorter));
    assertRefused(ShapeException.class, fault, () -> training.epoch(x, shorter, 1));
    assertRefused(
        ShapeException.class, fault, () -> network.grad(Map.of("x", x), shorter, Loss.mse(), 0));
  }

  @Test
  void refusesBadOptions() {
    assertRefused(DflowException.class, "rate must be", () -> Optimizer.adam(Double.NaN));
    assertRefused(DflowException.class, "momentum must be", () -> Optimizer.sgd(0.1, 1));
    assertRefused(DflowException.class, "between 0 and 1", () -> Loss.quantile(0.5f, 1));
    assertRefused(DflowException.class, "batchSize", () -> training.epoch(x, y, 0));
    assertRefused(DflowException.class, "precision must be", () -> Scope.open("cpu", 1, "float"));
    assertRefused(SetupException.class, "'abacus'", () -> Scope.open("abacus", 1, "float32"));
    assertRefused(
        ShapeException.class,
        "needs 3 columns",
        () -> scope.train(MODEL, Loss.quantile(0.1f, 0.5f, 0.9f), Optimizer.adam(1)));
  }

  private Gradient grad(int... rows) {
    return network.grad(Map.of("x", x.select(rows)), y.select(rows), Loss.mse(), 0);
  }

  private float[] predict(Model model) {
    return scope.compile(model).predict(x).toFlat();
  }
}
