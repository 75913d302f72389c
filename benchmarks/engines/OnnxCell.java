import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.HashMap;
import java.util.Map;

/** One step of the LSTM on ONNX Runtime, with one thread and with tensors that are made once. */
final class OnnxCell {
  static final OnnxCell SHARED = new OnnxCell();

  /** A key's stored bytes: the time of its last event, then h and c. */
  private static final int BYTES = Long.BYTES + 2 * Race.HIDDEN * Float.BYTES;

  private final OrtEnvironment environment = OrtEnvironment.getEnvironment();
  private final Map<String, OnnxTensor> inputs = new HashMap<>();
  private final Map<String, OnnxTensor> outputs = new HashMap<>();
  private final ByteBuffer first = direct(2 * Race.HIDDEN);
  private final ByteBuffer last = direct(2 * Race.HIDDEN);
  private final FloatBuffer x = direct(Race.INPUTS).asFloatBuffer();
  private final OrtSession session;

  private OnnxCell() {
    try {
      OrtSession.SessionOptions options = new OrtSession.SessionOptions();
      options.setIntraOpNumThreads(1);
      session = environment.createSession(Race.FOLDER.resolve("lstm.onnx").toString(), options);
      inputs.put("x", tensor(x));
      for (int at = 0; at < 2; at++) {
        String name = "hc".substring(at, at + 1);
        inputs.put(name, tensor(first.asFloatBuffer().slice(at * Race.HIDDEN, Race.HIDDEN)));
        outputs.put(
            "next_" + name, tensor(last.asFloatBuffer().slice(at * Race.HIDDEN, Race.HIDDEN)));
      }
    } catch (OrtException error) {
      throw new IllegalStateException(error);
    }
  }

  /** Steps an event from a key's stored bytes, or from zeros for null, and gives the next ones. */
  byte[] step(byte[] stored, long time, float[] event) {
    if (stored != null && time <= ByteBuffer.wrap(stored).getLong()) {
      throw new IllegalStateException("The benchmark has no late events.");
    }
    first.put(0, stored == null ? new byte[BYTES] : stored, Long.BYTES, first.capacity());
    x.put(0, event);
    try {
      session.run(inputs, outputs).close();
    } catch (OrtException error) {
      throw new IllegalStateException(error);
    }
    return ByteBuffer.allocate(BYTES).putLong(time).put(last.rewind()).array();
  }

  /** The output of the latest step. */
  float[] output() {
    float[] y = new float[Race.HIDDEN];
    last.rewind().asFloatBuffer().get(y);
    return y;
  }

  private OnnxTensor tensor(FloatBuffer buffer) throws OrtException {
    return OnnxTensor.createTensor(environment, buffer, new long[] {1, 1, buffer.capacity()});
  }

  private static ByteBuffer direct(int floats) {
    return ByteBuffer.allocateDirect(floats * Float.BYTES).order(ByteOrder.nativeOrder());
  }
}
