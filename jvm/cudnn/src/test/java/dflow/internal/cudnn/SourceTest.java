package dflow.internal.cudnn;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Loss;
import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

/** What can be checked of the kernels with none of NVIDIA's libraries. */
class SourceTest {
  @Test
  void enumsAreNumberedAsInJava() throws IOException {
    assertNumbered("kernels.cu", "Arithmetic", Arithmetic.values());
    assertNumbered("training.cu", "Loss", Loss.Kind.values());
  }

  private static void assertNumbered(String source, String name, Enum<?>[] values)
      throws IOException {
    try (InputStream file = SourceTest.class.getResourceAsStream(source)) {
      Matcher declared =
          Pattern.compile("enum class " + name + " \\{([^}]*)}")
              .matcher(new String(file.readAllBytes(), UTF_8));
      assertTrue(declared.find(), name);
      assertEquals(
          Arrays.stream(values).map(Enum::name).toList(),
          List.of(declared.group(1).strip().split(",\\s*")));
    }
  }
}
