package dflow.interop;

import static dflow.internal.Arguments.given;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import dflow.ops.FloatArray;

/** DJL's arrays, of any engine. */
public final class DjlConverter extends Converter<NDArray> {
  private final NDManager manager;

  /** A converter whose results belong to this manager. */
  public DjlConverter(NDManager manager) {
    this.manager = given("manager", manager);
  }

  @Override
  public FloatArray read(NDArray array) {
    DataType type = given("array", array).getDataType();
    int[] shape = extents(array.getShape().getShape());
    if (type == DataType.FLOAT32) {
      return FloatArray.of(array.toFloatArray(), shape);
    }
    if (!type.isFloating() && !type.isInteger() && !type.isBoolean()) {
      throw notReal(type);
    }
    // Engines that only run models have no toType.
    Number[] numbers = array.toArray();
    float[] values = new float[numbers.length];
    for (int index = 0; index < values.length; index++) {
      values[index] = numbers[index].floatValue();
    }
    return FloatArray.of(values, shape);
  }

  @Override
  public NDArray write(FloatArray array) {
    Shape shape = new Shape(extents(array));
    return manager.create(array.values(), shape);
  }
}
