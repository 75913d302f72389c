package dflow.ops;

import static dflow.internal.Arguments.given;

import dflow.internal.ops.Operand;
import dflow.internal.ops.Operation;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** An immutable row-major array of floats, on the Java heap. Arrays are equal by content. */
public final class FloatArray {
  private final Operand operand;

  private FloatArray(List<Integer> shape, float[] values) {
    operand = new Operand(shape, FloatBuffer.wrap(values));
  }

  /** A copy of the values, in the given shape. No extents make a scalar. */
  public static FloatArray of(float[] values, int... shape) {
    return new FloatArray(boxed(shape), given("values", values).clone());
  }

  /** An array of zeros. */
  public static FloatArray zeros(int... shape) {
    return zeros(boxed(shape));
  }

  /** The extent of each axis. */
  public List<Integer> shape() {
    return operand.shape();
  }

  /** A copy of the values. The last axis varies fastest. */
  public float[] values() {
    return operand.values().array().clone();
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof FloatArray array
        && shape().equals(array.shape())
        && Arrays.equals(operand.values().array(), array.operand.values().array());
  }

  @Override
  public int hashCode() {
    return 31 * shape().hashCode() + Arrays.hashCode(operand.values().array());
  }

  @Override
  public String toString() {
    return "FloatArray" + shape();
  }

  /** The arrays as an operation takes them. Nulls are kept. */
  static List<Operand> operands(FloatArray... arrays) {
    return Arrays.stream(arrays).map(array -> array == null ? null : array.operand).toList();
  }

  /** Runs an operation. */
  static List<FloatArray> resultsOf(Operation operation) {
    List<FloatArray> results = new ArrayList<>();
    operation.shapes().forEach(shape -> results.add(zeros(shape)));
    operation.run(results.stream().map(result -> result.operand.values()).toList());
    return List.copyOf(results);
  }

  private static FloatArray zeros(List<Integer> shape) {
    return new FloatArray(shape, new float[Operand.size(shape)]);
  }

  private static List<Integer> boxed(int[] shape) {
    return Arrays.stream(given("shape", shape)).boxed().toList();
  }
}
