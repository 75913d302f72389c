package dflow.peers;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.translate.NoopTranslator;
import ai.djl.translate.TranslateException;
import com.google.gson.Gson;
import dflow.Batch;
import dflow.Model;
import dflow.Network;
import dflow.Port;
import dflow.Result;
import dflow.Scope;
import dflow.ShapeException;
import dflow.interop.Converter;
import dflow.interop.DflowBlock;
import dflow.interop.DjlConverter;
import dflow.interop.Nd4jConverter;
import dflow.interop.TensorFlowConverter;
import dflow.ops.FloatArray;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.tensorflow.EagerSession;
import org.tensorflow.ndarray.StdArrays;
import org.tensorflow.op.Ops;
import org.tensorflow.types.TFloat32;
import org.tensorflow.types.TInt64;
import org.tensorflow.types.TString;
import org.tensorflow.types.TUint8;

/** The real libraries in one JVM with dflow. Each subclass loads them in another order. */
abstract class Interop {
  static final Path FIXTURES = Path.of(System.getProperty("dflow.fixtures"));
  private static final int[] LENGTHS = {3, 11, 0, 7};

  private record Case(float[][][] x, float[][][] y) {}

  private final Scope scope = Scope.cpu();
  private final Network network =
      scope.compile(Model.load(FIXTURES.resolve("stream-1.safetensors")));

  /** Padded with NaN, and with zeros. */
  private float[][][] x;

  private float[][][] y;

  /** Has each of the other libraries load its native code, and compute with it. */
  static void loadPeers() {
    assertEquals(8, Nd4j.ones(2, 2).mmul(Nd4j.ones(2, 2)).sumNumber().intValue());
    try (EagerSession session = EagerSession.create();
        NDManager manager = NDManager.newBaseManager()) {
      Ops ops = Ops.create(session);
      assertEquals(3, ops.math.add(ops.constant(1), ops.constant(2)).asTensor().getInt());
      assertEquals("OnnxRuntime", manager.getEngine().getEngineName());
    }
  }

  /** Has dflow load oneDNN, and compute with it. */
  static void loadDflow() {
    try (Scope scope = Scope.cpu()) {
      Network network = scope.compile(Model.load(FIXTURES.resolve("scan-1.safetensors")));
      Batch sums = network.predict(Batch.sequences(new float[][] {{1}, {2}}));
      assertArrayEquals(new float[] {1, 3, 3, 2}, sums.toFlat());
    }
  }

  @BeforeEach
  void readCase() throws IOException {
    Case stored =
        new Gson().fromJson(Files.readString(FIXTURES.resolve("stream-1.json")), Case.class);
    x = stored.x;
    y = stored.y;
    for (int row = 0; row < x.length; row++) {
      Arrays.fill(x[row], LENGTHS[row], 12, new float[] {Float.NaN, Float.NaN, Float.NaN});
      Arrays.fill(y[row], LENGTHS[row], 12, new float[2]);
    }
  }

  @AfterEach
  void closeScope() {
    scope.close();
  }

  @Test
  void nd4jInAnyTypeAndOrder() {
    Nd4jConverter converter = new Nd4jConverter();
    INDArray plain = Nd4j.create(x);
    INDArray view = plain.permute(0, 2, 1).dup('c').permute(0, 2, 1);
    for (INDArray input : List.of(plain, plain.dup('f'), view, plain.castTo(DataType.DOUBLE))) {
      INDArray output = converter.predict(network, input, LENGTHS);
      assertArrayEquals(new long[] {4, 12, 2}, output.shape());
      assertTrue(Nd4j.create(y).equalsWithEps(output, 1e-4));
      assertOutput(output.data().asFloat());
    }
    assertEquals(FloatArray.of(x[1][2], 3), converter.read(plain.slice(1).slice(2)));
    assertRoundTrips(converter);
  }

  @Test
  void tensorFlowInAnyType() {
    TensorFlowConverter converter = new TensorFlowConverter();
    try (TFloat32 input = TFloat32.tensorOf(StdArrays.ndCopyOf(x));
        TFloat32 output = (TFloat32) converter.predict(network, input, LENGTHS);
        TInt64 ids = TInt64.tensorOf(StdArrays.ndCopyOf(new long[][] {{1, 2, 3}, {4, 5, 6}}));
        TUint8 pixel = TUint8.scalarOf((byte) 200);
        TString word = TString.scalarOf("a")) {
      assertOutput(Batch.sequences(StdArrays.array3dCopyOf(output)).toFlat());
      assertEquals(FloatArray.of(new float[] {1, 2, 3, 4, 5, 6}, 2, 3), converter.read(ids));
      assertEquals(FloatArray.of(new float[] {200}), converter.read(pixel));
      assertThrows(ShapeException.class, () -> converter.read(word));
    }
    assertRoundTrips(converter);
  }

  @Test
  void djlBehindAPredictor() throws TranslateException {
    try (ai.djl.Model model = ai.djl.Model.newInstance("dflow")) {
      model.setBlock(new DflowBlock(network));
      NDManager manager = model.getNDManager();
      NDArray input = manager.create(Batch.sequences(x).toFlat(), new Shape(4, 12, 3));
      NDArray lengths = manager.create(Arrays.stream(LENGTHS).asLongStream().toArray());
      try (Predictor<NDList, NDList> predictor = model.newPredictor(new NoopTranslator())) {
        NDArray output = predictor.predict(new NDList(input, lengths)).get("dense");
        assertEquals(new Shape(4, 12, 2), output.getShape());
        assertOutput(output.toFloatArray());
        Exception padding =
            assertThrows(Exception.class, () -> predictor.predict(new NDList(input)));
        assertTrue(padding.getMessage().contains("NaN at row 0, step 3"), padding.getMessage());
      }
      assertRoundTrips(new DjlConverter(manager));
    }
  }

  @Test
  void arraysStepAndBadOnesAreRefused() {
    Nd4jConverter converter = new Nd4jConverter();
    Port port = network.model().inputs().get(0);
    Batch first = converter.toBatch(port.oneStep(), Nd4j.create(new float[][] {x[1][0]}), null);
    Result result = network.step(first, network.model().initialState());
    assertArrayEquals(y[1][0], converter.fromBatch(result.output()).toFloatMatrix()[0], 1e-5f);

    Port ids = new Port("ids", true, Port.Items.IDS, 9);
    INDArray tokens = Nd4j.createFromArray(new double[][] {{1, 2}, {3, 0.5}});
    assertArrayEquals(new int[] {2, 1}, converter.toBatch(ids, tokens, new int[] {2, 1}).lengths());
    assertThrows(ShapeException.class, () -> converter.toBatch(ids, tokens, null));
    assertThrows(ShapeException.class, () -> converter.toBatch(ids, tokens, new int[] {3, 1}));
    assertThrows(ShapeException.class, () -> converter.predict(network, Nd4j.zeros(4, 3, 12)));
  }

  private void assertOutput(float[] actual) {
    assertArrayEquals(Batch.sequences(y).toFlat(), actual, 1e-5f);
  }

  private static <A> void assertRoundTrips(Converter<A> converter) {
    float[] six = {1, 2, 3, 4, 5, 6};
    for (FloatArray array :
        List.of(
            FloatArray.of(six, 1, 3, 2),
            FloatArray.of(new float[] {7}),
            FloatArray.zeros(2, 0, 3))) {
      assertEquals(array, converter.read(converter.write(array)));
    }
  }
}
