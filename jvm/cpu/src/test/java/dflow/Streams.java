package dflow;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.function.Executable;

/** A causal model, four sequences, and the float64 reference's output for each as a whole. */
abstract class Streams {
  static final Path FIXTURES = Path.of(System.getProperty("dflow.fixtures"));
  static final Model MODEL = Model.load(FIXTURES.resolve("stream-1.safetensors"));
  static final int ROWS = 4;
  static final int STEPS = 12;

  private record Case(float[][][] x, float[][][] y) {}

  private static final Case CASE = readCase();
  static final float[][][] X = CASE.x;
  static final float[][][] Y = CASE.y;

  final Scope scope = Scope.cpu(1);
  final Network network = scope.compile(MODEL);

  @AfterEach
  void closeScope() {
    scope.close();
  }

  /** The same blueprint with other weights. */
  Model otherModel() {
    Training training = scope.train(MODEL, Loss.mse(), Optimizer.adam(0.1));
    training.step(Batch.sequences(X), Batch.sequences(new float[ROWS][STEPS][2]));
    return training.model();
  }

  /** One step of every sequence. */
  static Batch at(int step) {
    return Batch.vectors(Arrays.stream(X).map(row -> row[step]).toArray(float[][]::new));
  }

  static void assertOutput(int row, int step, float[] actual) {
    assertArrayEquals(Y[row][step], actual, 1e-5f);
  }

  static void assertOutputs(int step, Batch actual) {
    for (int row = 0; row < ROWS; row++) {
      assertOutput(row, step, actual.toVectors()[row]);
    }
  }

  static void assertRefused(Class<? extends DflowException> kind, String fault, Executable call) {
    String message = assertThrows(kind, call).getMessage();
    assertTrue(message.contains(fault), message);
  }

  private static Case readCase() {
    try {
      return new Gson().fromJson(Files.readString(FIXTURES.resolve("stream-1.json")), Case.class);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
