package dflow.internal.ops;

import static dflow.internal.Arguments.given;

import dflow.ShapeException;
import dflow.internal.Arguments;
import java.nio.FloatBuffer;
import java.util.List;

/** Checks of operators' arrays. A subject is the argument's name, for messages. */
final class Checks {
  private static final List<String> FLOATING = List.of("float16", "bfloat16", "float32", "float64");

  private Checks() {}

  /** The name of a floating-point type. */
  static String floating(String subject, String type) {
    if (!FLOATING.contains(given(subject, type))) {
      throw new ShapeException(
          "%s expects one of the types %s, got %s. Convert it to float32.",
          subject, FLOATING, type);
    }
    return type;
  }

  /** A shape with one extent for each of the named axes. */
  static List<Integer> rank(String subject, List<Integer> shape, String... axes) {
    if (given(subject, shape).size() != axes.length) {
      throw new ShapeException("%s expects shape %s, got %s.", subject, List.of(axes), shape);
    }
    return shape;
  }

  /** Refuses any other shape. The reason says where the expected one comes from. */
  static void shape(String subject, List<Integer> shape, List<Integer> expected, String reason) {
    if (!expected.equals(given(subject, shape))) {
      throw new ShapeException(
          "%s expects shape %s (%s), got %s.", subject, expected, reason, shape);
    }
  }

  /** The values of a required array of exactly one shape. */
  static FloatBuffer shaped(String subject, Operand array, List<Integer> expected, String reason) {
    shape(subject, given(subject, array).shape(), expected, reason);
    return array.values();
  }

  /** The values, unless one is NaN or infinite. */
  static FloatBuffer finite(String subject, FloatBuffer values) {
    int index = Arguments.firstNotFinite(values);
    if (index >= 0) {
      throw new ShapeException(
          "%s expects numbers that are finite in float32, got %s.", subject, values.get(index));
    }
    return values;
  }

  /** The values of a gradient, or null for zeros. */
  static FloatBuffer gradient(String subject, Operand array, List<Integer> shape) {
    return array == null ? null : finite(subject, shaped(subject, array, shape, "its output's"));
  }
}
