package dflow.interop;

import static dflow.internal.Arguments.given;

import dflow.ops.FloatArray;
import org.tensorflow.Tensor;
import org.tensorflow.ndarray.FloatNdArray;
import org.tensorflow.ndarray.NdArray;
import org.tensorflow.ndarray.Shape;
import org.tensorflow.ndarray.buffer.DataBuffers;
import org.tensorflow.types.TFloat32;
import org.tensorflow.types.TUint8;
import org.tensorflow.types.family.TNumber;

/** TensorFlow Java's dense tensors. Each result is a {@link TFloat32}, which the caller closes. */
public final class TensorFlowConverter extends Converter<Tensor> {
  /** A converter, which holds nothing. */
  public TensorFlowConverter() {}

  @Override
  public FloatArray read(Tensor tensor) {
    if (!(given("tensor", tensor) instanceof TNumber && tensor instanceof NdArray<?> array)) {
      throw notReal(tensor.dataType());
    }
    int[] shape = extents(tensor.shape().asArray());
    float[] values = new float[(int) tensor.shape().size()];
    if (values.length > 0 && array instanceof FloatNdArray floats) {
      floats.copyTo(DataBuffers.of(values, false, false));
    } else if (values.length > 0) {
      int index = 0;
      for (NdArray<?> scalar : array.scalars()) {
        Number number = (Number) scalar.getObject();
        values[index++] = tensor instanceof TUint8 ? number.intValue() & 0xFF : number.floatValue();
      }
    }
    return FloatArray.of(values, shape);
  }

  @Override
  public TFloat32 write(FloatArray array) {
    Shape shape = Shape.of(extents(array));
    return shape.size() == 0
        ? TFloat32.tensorOf(shape)
        : TFloat32.tensorOf(shape, DataBuffers.of(array.values(), true, false));
  }
}
