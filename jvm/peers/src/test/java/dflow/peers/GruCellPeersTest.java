package dflow.peers;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import dflow.Scope;
import dflow.ops.FloatArray;
import dflow.ops.GruCell;
import dflow.ops.GruWeights;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.GRUCell;
import org.nd4j.linalg.factory.Nd4j;
import org.tensorflow.EagerSession;
import org.tensorflow.Operand;
import org.tensorflow.ndarray.Shape;
import org.tensorflow.ndarray.buffer.DataBuffers;
import org.tensorflow.op.Ops;
import org.tensorflow.op.nn.GRUBlockCell;
import org.tensorflow.types.TFloat32;

/** The GRU cell against the real ND4J and TensorFlow, in one JVM with oneDNN. */
class GruCellPeersTest {
  static Stream<List<FloatArray>> inputs() {
    return Stream.of(inputs(7, 3, 5), inputs(1, 4, 2), inputs(33, 70, 48));
  }

  @ParameterizedTest
  @MethodSource("inputs")
  void matchesNd4j(List<FloatArray> inputs) {
    INDArray[] given =
        inputs.stream()
            .map(array -> Nd4j.create(array.values(), extents(array), 'c'))
            .toArray(INDArray[]::new);
    // GRUCell's own constructor for arrays passes them on as outputs, and the operator then fails.
    DynamicCustomOp cell = DynamicCustomOp.builder(new GRUCell().opName()).addInputs(given).build();
    List<FloatArray> outputs = new ArrayList<>();
    for (INDArray output : Nd4j.exec(cell)) {
      outputs.add(array(output.dup('c').data().asFloat(), output.shape()));
    }
    assertMatches(outputs, inputs);
  }

  @ParameterizedTest
  @MethodSource("inputs")
  void matchesTensorFlow(List<FloatArray> inputs) {
    try (EagerSession session = EagerSession.create()) {
      Ops ops = Ops.create(session);
      List<Operand<TFloat32>> given = new ArrayList<>();
      for (FloatArray input : inputs) {
        given.add(ops.constant(Shape.of(extents(input)), DataBuffers.of(input.values())));
      }
      GRUBlockCell<TFloat32> cell =
          GRUBlockCell.create(
              ops.scope(),
              given.get(0),
              given.get(1),
              given.get(2),
              given.get(3),
              given.get(4),
              given.get(5));
      List<FloatArray> outputs = new ArrayList<>();
      for (Operand<TFloat32> output : List.of(cell.r(), cell.u(), cell.c(), cell.h())) {
        float[] values = new float[(int) output.shape().size()];
        output.asTensor().copyTo(DataBuffers.of(values, false, false));
        outputs.add(array(values, output.shape().asArray()));
      }
      assertMatches(outputs, inputs);
    }
  }

  @Test
  void hasTheirNamesAndTypes() {
    GRUCell theirs = new GRUCell();
    assertEquals(theirs.opName(), GruCell.names().get("nd4j"));
    assertEquals(theirs.onnxName(), GruCell.names().get("onnx"));
    assertEquals(GRUBlockCell.OP_NAME, GruCell.names().get("tensorflow"));

    DataType single = DataType.FLOAT;
    List<DataType> types =
        theirs.calculateOutputDataTypes(
            List.of(DataType.DOUBLE, single, single, single, single, single));
    assertEquals(
        types.stream().map(type -> "float" + 8 * type.width()).toList(),
        GruCell.outputTypes(
            List.of("float64", "float32", "float32", "float32", "float32", "float32")));
  }

  private static void assertMatches(List<FloatArray> expected, List<FloatArray> inputs) {
    GruWeights weights = new GruWeights(inputs.get(2), inputs.get(3), inputs.get(4), inputs.get(5));
    try (Scope scope = Scope.cpu(1)) {
      GruCell.Outputs cell = GruCell.forward(scope, inputs.get(0), inputs.get(1), weights);
      List<FloatArray> actual = List.of(cell.r(), cell.u(), cell.c(), cell.h());
      assertEquals(expected.size(), actual.size());
      for (int index = 0; index < actual.size(); index++) {
        assertEquals(expected.get(index).shape(), actual.get(index).shape());
        assertArrayEquals(expected.get(index).values(), actual.get(index).values(), 1e-5f);
      }
    }
  }

  private static List<FloatArray> inputs(int rows, int width, int hidden) {
    Random random = new Random(rows);
    int both = width + hidden;
    int[][] shapes = {
      {rows, width}, {rows, hidden}, {both, 2 * hidden}, {both, hidden}, {2 * hidden}, {hidden}
    };
    List<FloatArray> arrays = new ArrayList<>();
    for (int[] shape : shapes) {
      float[] values = FloatArray.zeros(shape).values();
      for (int index = 0; index < values.length; index++) {
        values[index] = (float) random.nextGaussian(0, 0.5);
      }
      arrays.add(FloatArray.of(values, shape));
    }
    return arrays;
  }

  private static long[] extents(FloatArray array) {
    return array.shape().stream().mapToLong(Integer::longValue).toArray();
  }

  private static FloatArray array(float[] values, long[] shape) {
    return FloatArray.of(values, Arrays.stream(shape).mapToInt(Math::toIntExact).toArray());
  }
}
