package dflow;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

class LossTest {
  @Test
  void lossesThatTheFirstReleaseSerializedOpenWhole() throws IOException, ClassNotFoundException {
    Loss[] expected = {
      Loss.mse(),
      Loss.mae().weight(0.25),
      Loss.huber(),
      Loss.crossEntropy(),
      Loss.binaryCrossEntropy(),
      Loss.quantile(0.1f, 0.9f).weight(3)
    };
    Path stored = Path.of(System.getProperty("dflow.fixtures"), "released", "losses.ser");
    try (ObjectInputStream input = new ObjectInputStream(Files.newInputStream(stored))) {
      assertArrayEquals(serialize(expected), serialize(input.readObject()));
    }
  }

  private static byte[] serialize(Object value) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream output = new ObjectOutputStream(bytes)) {
      output.writeObject(value);
    }
    return bytes.toByteArray();
  }
}
