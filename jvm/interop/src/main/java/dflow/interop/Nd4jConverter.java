package dflow.interop;

import static dflow.internal.Arguments.given;

import dflow.ops.FloatArray;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * ND4J's arrays, in any order, and views of them. DL4J's {@code [batch, width, time]} needs {@code
 * permute(0, 2, 1)} first.
 */
public final class Nd4jConverter extends Converter<INDArray> {
  /** A converter, which holds nothing. */
  public Nd4jConverter() {}

  @Override
  public FloatArray read(INDArray array) {
    if (given("array", array).isS()) {
      throw notReal(array.dataType());
    }
    int[] shape = extents(array.shape());
    if (array.isEmpty()) {
      return FloatArray.zeros(shape.length == 0 ? new int[] {0} : shape);
    }
    try (INDArray copy = Nd4j.createUninitializedDetached(DataType.FLOAT, 'c', array.shape())) {
      return FloatArray.of(copy.assign(array).data().asFloat(), shape);
    }
  }

  @Override
  public INDArray write(FloatArray array) {
    long[] shape = extents(array);
    float[] values = array.values();
    return values.length == 0
        ? Nd4j.create(DataType.FLOAT, shape)
        : Nd4j.createFromArray(values).reshape('c', shape);
  }
}
