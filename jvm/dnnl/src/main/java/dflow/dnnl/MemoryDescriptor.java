package dflow.dnnl;

import static dflow.internal.Arguments.given;

import dflow.DflowException;
import dflow.ShapeException;
import dflow.internal.backend.Tensor;
import dflow.internal.dnnl.Formats;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;

/**
 * A tensor's dimensions, type and layout. Descriptors are equal if they are written alike; a
 * primitive accepts any that places the values alike.
 *
 * @param dims the logical dimensions, whose order does not depend on the layout
 * @param format a tag such as {@code "tnc"}, or {@code "any"} for oneDNN to choose; null if strided
 * @param strides in values, one for each dimension; null if there is a format
 */
public record MemoryDescriptor(List<Long> dims, DataType type, String format, List<Long> strides) {
  private static final int MAX_DIMENSIONS = 12;
  private static final long MAX_BYTES = (long) Tensor.MAX_SIZE * Float.BYTES;

  /** Refuses an empty tensor, a tag of another rank, and strides that overlap. */
  public MemoryDescriptor {
    dims = positive("dims", dims);
    given("type", type);
    if ((format == null) == (strides == null)) {
      throw new DflowException("A memory descriptor takes a format or strides: give one of them.");
    }
    double span;
    if (format == null) {
      strides = positive("strides", strides);
      span = span(dims, strides);
    } else {
      Formats.check(format, dims);
      span = dims.stream().mapToDouble(Long::doubleValue).reduce(1, (a, b) -> a * b);
    }
    if (span * type.bytes > MAX_BYTES) {
      throw new ShapeException(
          "Memory of dims %s needs %,.0f bytes, and the limit is %,d. Use a smaller batch or"
              + " shorter sequences.",
          dims, span * type.bytes, MAX_BYTES);
    }
  }

  /** A descriptor with a format tag, or {@code "any"}. */
  public static MemoryDescriptor of(DataType type, String format, long... dims) {
    return new MemoryDescriptor(boxed("dims", dims), type, format, null);
  }

  /** A descriptor with a stride for each dimension. */
  public static MemoryDescriptor strided(DataType type, long[] dims, long[] strides) {
    return new MemoryDescriptor(boxed("dims", dims), type, null, boxed("strides", strides));
  }

  /** The same dimensions and type in another format. */
  public MemoryDescriptor withFormat(String tag) {
    return new MemoryDescriptor(dims, type, tag, null);
  }

  /** Whether the layout is left for oneDNN to choose. */
  public boolean isAny() {
    return Formats.ANY.equals(format);
  }

  @Override
  public String toString() {
    String layout = format == null ? "strides " + strides : format;
    return type.name().toLowerCase(Locale.ROOT) + " " + dims + " " + layout;
  }

  private static List<Long> boxed(String subject, long[] values) {
    return Arrays.stream(given(subject, values)).boxed().toList();
  }

  private static List<Long> positive(String subject, List<Long> values) {
    int count = given(subject, values).size();
    if (count < 1
        || count > MAX_DIMENSIONS
        || values.stream().anyMatch(value -> value == null || value < 1)) {
      throw new ShapeException(
          "%s must be 1 to %d numbers, each at least 1, got %s.", subject, MAX_DIMENSIONS, values);
    }
    return List.copyOf(values);
  }

  /** How many values the strides reach over. A double cannot overflow. */
  private static double span(List<Long> dims, List<Long> strides) {
    if (strides.size() != dims.size()) {
      throw new ShapeException("Expected a stride for each of the dims %s, got %s.", dims, strides);
    }
    Comparator<Integer> inward = Comparator.comparing(strides::get);
    double span = 1;
    for (int axis :
        IntStream.range(0, dims.size()).boxed().sorted(inward.thenComparing(dims::get)).toList()) {
      if (dims.get(axis) > 1 && strides.get(axis) < span) {
        throw new ShapeException(
            "The strides %s overlap for dims %s. Each must step over all the smaller ones.",
            strides, dims);
      }
      span = Math.max(span, (double) strides.get(axis) * dims.get(axis));
    }
    return span;
  }
}
