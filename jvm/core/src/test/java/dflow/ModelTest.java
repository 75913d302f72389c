package dflow;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ModelTest {
  private static final Path FIXTURES = Path.of(System.getProperty("dflow.fixtures"));
  private static final Path MODEL = FIXTURES.resolve("model-1.safetensors");

  @TempDir Path folder;

  @Test
  void readsNamesAndLabels() {
    Model model = Model.load(MODEL);
    assertEquals(List.of("words", "signal", "site", "day"), model.inputNames());
    assertEquals(List.of("tags", "level"), model.outputNames());
    assertEquals(List.of("noun", "verb", "other"), model.labels("tags"));
    assertEquals(List.of(), model.labels("level"));
    assertThrows(ShapeException.class, () -> model.labels("mood"));
  }

  @Test
  void refusesEveryTruncation() throws IOException {
    byte[] content = Files.readAllBytes(MODEL);
    for (int size = 0; size < content.length; size += 97) {
      assertTrue(refusal(Arrays.copyOf(content, size)).contains("truncated"));
    }
  }

  @Test
  void refusesChangedBytes() throws IOException {
    byte[] content = Files.readAllBytes(MODEL);
    for (int position = 0; position < content.length; position += 41) {
      byte[] damaged = content.clone();
      damaged[position] ^= 4;
      assertTrue(refusal(damaged).startsWith("Cannot load"));
    }
  }

  @Test
  void refusesANewerVersionAndACheckpoint() throws IOException {
    String newer =
        Files.readString(MODEL, ISO_8859_1)
            .replace("\"dflow.version\":\"1\"", "\"dflow.version\":\"3\"");
    assertTrue(refusal(newer.getBytes(ISO_8859_1)).contains("Upgrade dflow"));
    byte[] checkpoint = Files.readAllBytes(FIXTURES.resolve("checkpoint-1.safetensors"));
    assertTrue(refusal(checkpoint).contains("checkpoint.model"));
  }

  @Test
  void namesAMissingFileAndAMissingBackend() {
    Path absent = folder.resolve("absent");
    assertTrue(
        assertThrows(DflowException.class, () -> Model.load(absent))
            .getMessage()
            .contains("absent"));
    assertTrue(assertThrows(SetupException.class, Scope::cpu).getMessage().contains("dflow-dnnl"));
  }

  private String refusal(byte[] content) throws IOException {
    Path file = Files.write(folder.resolve("model"), content);
    return assertThrows(FormatException.class, () -> Model.load(file)).getMessage();
  }
}
