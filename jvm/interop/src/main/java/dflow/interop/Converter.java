package dflow.interop;

import static dflow.internal.Arguments.given;

import dflow.Batch;
import dflow.Network;
import dflow.Port;
import dflow.Port.Items;
import dflow.ShapeException;
import dflow.internal.backend.Tensor;
import dflow.ops.FloatArray;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * Copies between dflow's values and another library's arrays, so that neither side holds the
 * other's memory. Any real type is taken, and results are float32 arrays that the caller owns.
 *
 * <p>The batch comes first: {@code [batch, time, width]} for sequences, without the width for ids,
 * and without the time for one item a row. Padding is never used, and is zero in results.
 *
 * @param <A> the library's type of array
 */
public abstract class Converter<A> {
  /** Ids pass through float32, which holds whole numbers exactly below this. */
  private static final int MAX_ID = 1 << 24;

  Converter() {}

  /** A copy of an array. {@link dflow.ops} takes these too. */
  public abstract FloatArray read(A array);

  /** A new array of the library's. */
  public abstract A write(FloatArray array);

  /** The output of a model with one input and one output, for sequences with no padding. */
  public final A predict(Network network, A input) {
    return predict(network, input, null);
  }

  /** The output of a model with one input and one output. Null lengths mean no padding. */
  public final A predict(Network network, A input, int[] lengths) {
    FloatArray array = read(input);
    Batch batch = batch(network.model().inputs().get(0), array, lengths);
    return write(padded(network.predict(batch), Map.of(batch, array)));
  }

  /** Every output by name. The lengths, which may be null, are those of every sequence input. */
  public final Map<String, A> predict(Network network, Map<String, A> inputs, int[] lengths) {
    Map<String, Batch> batches = new HashMap<>();
    Map<Batch, FloatArray> sources = new LinkedHashMap<>();
    given("inputs", inputs).keySet().forEach(name -> batches.put(name, null));
    for (Port port : network.model().inputs()) {
      FloatArray array = read(given("Input '" + port.name() + "'", inputs.get(port.name())));
      batches.put(port.name(), batch(port, array, port.sequence() ? lengths : null));
      sources.put(batches.get(port.name()), array);
    }
    Map<String, A> outputs = new LinkedHashMap<>();
    network
        .predict(batches)
        .forEach((name, batch) -> outputs.put(name, write(padded(batch, sources))));
    return outputs;
  }

  /**
   * An array as a batch, for {@code run}, {@code step} or training.
   *
   * @param port an input, its {@link Port#oneStep}, or a {@link dflow.Loss#target}
   * @param lengths null if there is no padding
   */
  public final Batch toBatch(Port port, A array, int[] lengths) {
    return batch(given("port", port), read(array), lengths);
  }

  /** A batch of numbers as an array, padded to its longest sequence. */
  public final A fromBatch(Batch batch) {
    return write(padded(given("batch", batch), Map.of()));
  }

  static int[] extents(long[] shape) {
    Arrays.stream(shape)
        .reduce(1, (size, extent) -> Tensor.checkSize(size * Tensor.checkSize(extent)));
    return Arrays.stream(shape).mapToInt(extent -> (int) extent).toArray();
  }

  static long[] extents(FloatArray array) {
    return given("array", array).shape().stream().mapToLong(extent -> extent).toArray();
  }

  static ShapeException notReal(Object type) {
    return new ShapeException("Expected an array of real numbers, got the type %s.", type);
  }

  private static Batch batch(Port port, FloatArray array, int[] lengths) {
    List<Integer> shape = array.shape();
    boolean numbers = port.items() == Items.NUMBERS;
    int rank = 1 + (port.sequence() ? 1 : 0) + (numbers ? 1 : 0);
    if (shape.size() != rank || numbers && shape.get(rank - 1) != port.width()) {
      throw new ShapeException(
          "'%s' expects shape [batch%s%s], got %s.",
          port.name(), port.sequence() ? ", time" : "", numbers ? ", " + port.width() : "", shape);
    }
    if (!port.sequence() && lengths != null) {
      throw new ShapeException("lengths is given, but '%s' is not a sequence.", port.name());
    }
    int steps = port.sequence() ? shape.get(1) : 1;
    int[] real =
        lengths != null ? lengths : IntStream.range(0, shape.get(0)).map(row -> steps).toArray();
    if (real.length != shape.get(0)
        || IntStream.of(real).anyMatch(each -> each < 0 || each > steps)) {
      throw new ShapeException(
          "'%s' expects %d lengths from 0 to %d.", port.name(), shape.get(0), steps);
    }
    int width = numbers ? port.width() : 1;
    float[] values = array.values();
    FloatBuffer packed = FloatBuffer.allocate(IntStream.of(real).sum() * width);
    for (int row = 0; row < real.length; row++) {
      packed.put(values, row * steps * width, real[row] * width);
    }
    Batch items =
        numbers
            ? Batch.flat(packed.array(), width)
            : Batch.categories(whole(port.name(), packed.array()));
    return port.sequence() ? items.group(real) : items;
  }

  static int[] whole(String subject, float[] values) {
    int[] ids = new int[values.length];
    for (int index = 0; index < ids.length; index++) {
      ids[index] = (int) values[index];
      if (ids[index] != values[index] || ids[index] >= MAX_ID) {
        throw new ShapeException(
            "'%s' expects whole numbers below %,d, got %s.", subject, MAX_ID, values[index]);
      }
    }
    return ids;
  }

  /** Sequences get the time axis of an input with their lengths, or else that of the longest. */
  private static FloatArray padded(Batch batch, Map<Batch, FloatArray> inputs) {
    float[] values = batch.toFlat();
    int width = batch.width();
    if (!batch.isSequence()) {
      return FloatArray.of(values, batch.rows(), width);
    }
    int[] lengths = batch.lengths();
    int steps =
        inputs.keySet().stream()
            .filter(input -> input.isSequence() && Arrays.equals(input.lengths(), lengths))
            .map(input -> inputs.get(input).shape().get(1))
            .findFirst()
            .orElse(IntStream.of(lengths).max().orElse(0));
    float[] padded = new float[Tensor.checkSize((long) lengths.length * steps * width)];
    FloatBuffer packed = FloatBuffer.wrap(values);
    for (int row = 0; row < lengths.length; row++) {
      packed.get(padded, row * steps * width, lengths[row] * width);
    }
    return FloatArray.of(padded, lengths.length, steps, width);
  }
}
