package dflow.internal.cpu;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import dflow.Batch;
import dflow.ClosedException;
import dflow.Model;
import dflow.Network;
import dflow.Scope;
import dflow.ShapeException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The Java API on oneDNN, with a model that Python saved and that has every kind of layer. */
class NetworkTest {
  private static final Path FIXTURES = Path.of(System.getProperty("dflow.fixtures"));
  private static final Model MODEL = Model.load(FIXTURES.resolve("model-1.safetensors"));

  private record Inputs(String[][] words, float[][][] signal, float[][] site, int[] day) {}

  private record Outputs(float[][][] tags, float[][] level) {}

  private record Case(Inputs x, Outputs y) {}

  private final Map<String, Batch> inputs = new HashMap<>();
  private Outputs expected;

  @BeforeEach
  void readCase() throws IOException {
    Case stored =
        new Gson().fromJson(Files.readString(FIXTURES.resolve("model-1.json")), Case.class);
    inputs.put("words", Batch.tokens(stored.x.words));
    inputs.put("signal", Batch.sequences(stored.x.signal));
    inputs.put("site", Batch.vectors(stored.x.site));
    inputs.put("day", Batch.categories(stored.x.day));
    expected = stored.y;
  }

  @Test
  void matchesTheFloat64Reference() {
    try (Scope scope = Scope.cpu()) {
      Map<String, Batch> outputs = scope.compile(MODEL).predict(inputs);
      assertClose(expected.level, outputs.get("level").toVectors());
      for (int row = 0; row < expected.tags.length; row++) {
        assertClose(expected.tags[row], outputs.get("tags").toSequences()[row]);
      }
    }
  }

  @Test
  void runsAndExplainsAScan() {
    try (Scope scope = Scope.cpu()) {
      Network network = scope.compile(Model.load(FIXTURES.resolve("scan-1.safetensors")));
      Batch x = Batch.sequences(new float[][] {{1}, {2}, {4}});
      assertClose(new float[][] {{1, 7}, {3, 6}, {7, 4}}, network.predict(x).toSequences()[0]);
      assertTrue(
          network.explain(Map.of("x", x)).stream()
              .anyMatch(each -> each.primitive().equals("matmul") && each.calls() == 6));
    }
  }

  @Test
  void closingFreesEveryBuffer() {
    long bytes = Scope.memory();
    Network network;
    try (Scope scope = Scope.cpu(1)) {
      network = scope.compile(MODEL);
      network.predict(inputs);
      assertTrue(Scope.memory() > bytes);
    }
    assertEquals(bytes, Scope.memory());
    assertThrows(ClosedException.class, () -> network.predict(inputs));
  }

  @Test
  void namesWhatIsWrongWithABatch() {
    try (Scope scope = Scope.cpu()) {
      Network network = scope.compile(MODEL);
      assertRefused(network, "site", Batch.vectors(new float[2][3]), "width 2, got 3");
      assertRefused(network, "site", Batch.vectors(new float[1][2]), "1 rows");
      assertRefused(network, "site", Batch.vectors(new float[][] {{0, Float.NaN}, {0, 0}}), "NaN");
      assertRefused(network, "day", Batch.categories(1, 4), "0 to 3, got 4");
      assertRefused(network, "words", Batch.tokens(new int[2][1]), "sequences of strings");
      assertRefused(network, "signal", Batch.sequences(new float[2][2][2]), "equal lengths");
      assertRefused(network, "other", Batch.categories(1, 2), "Expected the inputs");
      assertThrows(ShapeException.class, () -> network.predict(inputs.get("signal")));
    }
  }

  private void assertRefused(Network network, String name, Batch batch, String fault) {
    Map<String, Batch> changed = new HashMap<>(inputs);
    changed.put(name, batch);
    String message =
        assertThrows(ShapeException.class, () -> network.predict(changed)).getMessage();
    assertTrue(message.contains(fault), message);
  }

  private static void assertClose(float[][] expected, float[][] actual) {
    assertEquals(expected.length, actual.length);
    for (int row = 0; row < expected.length; row++) {
      assertArrayEquals(expected[row], actual[row], 1e-5f);
    }
  }
}
