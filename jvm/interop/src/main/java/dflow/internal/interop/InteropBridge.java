package dflow.internal.interop;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import dflow.SetupException;
import dflow.internal.bridge.Frame;
import dflow.interop.Converter;
import dflow.interop.DjlConverter;
import dflow.interop.Nd4jConverter;
import dflow.interop.TensorFlowConverter;
import dflow.ops.FloatArray;
import java.nio.FloatBuffer;
import java.util.function.Function;

/**
 * What Python's dflow.interop calls. No signature names a library's type, since it may be absent.
 */
public final class InteropBridge {
  private InteropBridge() {}

  /** A copy of an array of the named library. */
  public static FloatArray read(String library, Object array) {
    return with(library, array, converter -> converter.read(array));
  }

  /** The extents of a copy. */
  public static int[] shape(FloatArray array) {
    return array.shape().stream().mapToInt(extent -> extent).toArray();
  }

  /** Frame: room for the values of a copy. */
  public static void values(long address, int count, FloatArray array) {
    new Frame(address, count).floats().put(array.values());
  }

  /** Frame: the shape, the values. For DJL, the owner is a manager or one of its arrays. */
  public static Object write(long address, int count, String library, Object owner) {
    Frame frame = new Frame(address, count);
    int[] shape = frame.ints();
    FloatBuffer source = frame.floats();
    float[] values = new float[source.limit()];
    source.get(values);
    return with(library, owner, converter -> converter.write(FloatArray.of(values, shape)));
  }

  @SuppressWarnings("unchecked") // Python has matched the array's type with the library.
  private static <T> T with(String library, Object owner, Function<Converter<Object>, T> work) {
    try {
      Converter<?> converter =
          switch (library) {
            case "ND4J" -> new Nd4jConverter();
            case "TensorFlow" -> new TensorFlowConverter();
            default ->
                new DjlConverter(
                    owner instanceof NDArray array ? array.getManager() : (NDManager) owner);
          };
      return work.apply((Converter<Object>) converter);
    } catch (LinkageError error) {
      throw new SetupException(
          library
              + " did not load ("
              + error
              + "). Give its jars to jpype.addClassPath before the JVM starts.",
          error);
    }
  }
}
