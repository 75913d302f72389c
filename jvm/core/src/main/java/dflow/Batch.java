package dflow;

import dflow.internal.backend.Tensor;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shape;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.Arrays;

/** Immutable rows of numbers, ids or strings. Sequences may differ in length. */
public final class Batch {
  private final int rows;
  private final int[] lengths;
  private final int width;
  private final float[] numbers;
  private final int[] ids;
  private final String[] words;

  /** Takes one of the three arrays, with its rows one after another. */
  Batch(int rows, int[] lengths, int width, float[] numbers, int[] ids, String[] words) {
    this.rows = rows;
    this.lengths = lengths;
    this.width = width;
    this.numbers = numbers;
    this.ids = ids;
    this.words = words;
  }

  /** For a {@code sequence} input: each row is {@code [steps][width]}. */
  public static Batch sequences(float[][]... rows) {
    int[] lengths = Arrays.stream(rows).mapToInt(row -> row.length).toArray();
    Batch steps = vectors(Arrays.stream(rows).flatMap(Arrays::stream).toArray(float[][]::new));
    return new Batch(rows.length, lengths, steps.width, steps.numbers, null, null);
  }

  /** For a {@code vector} input: each row is {@code [width]}. */
  public static Batch vectors(float[]... rows) {
    int width = rows.length == 0 ? 0 : rows[0].length;
    FloatBuffer numbers = FloatBuffer.allocate(Tensor.checkSize((long) rows.length * width));
    for (float[] row : rows) {
      if (row.length != width) {
        throw new ShapeException("A batch has one width, got %d and %d.", width, row.length);
      }
      numbers.put(row);
    }
    return new Batch(rows.length, null, width, numbers.array(), null, null);
  }

  /** For a {@code tokens} input whose vocabulary is a count. */
  public static Batch tokens(int[]... rows) {
    int[] lengths = Arrays.stream(rows).mapToInt(row -> row.length).toArray();
    int[] ids = Arrays.stream(rows).flatMapToInt(Arrays::stream).toArray();
    return new Batch(rows.length, lengths, 1, null, ids, null);
  }

  /** For a {@code tokens} input whose vocabulary is a list of strings. */
  public static Batch tokens(String[]... rows) {
    int[] lengths = Arrays.stream(rows).mapToInt(row -> row.length).toArray();
    String[] words = Arrays.stream(rows).flatMap(Arrays::stream).toArray(String[]::new);
    return new Batch(rows.length, lengths, 1, null, null, categories(words).words);
  }

  /** For a {@code category} input whose vocabulary is a count. */
  public static Batch categories(int... rows) {
    return new Batch(rows.length, null, 1, null, rows.clone(), null);
  }

  /** For a {@code category} input whose vocabulary is a list of strings. */
  public static Batch categories(String... rows) {
    if (Arrays.asList(rows).contains(null)) {
      throw new ShapeException("A batch of strings cannot hold null.");
    }
    return new Batch(rows.length, null, 1, null, null, rows.clone());
  }

  /** The number of rows. */
  public int rows() {
    return rows;
  }

  /** A copy of one vector for each row, as {@code [rows][width]}. */
  public float[][] toVectors() {
    require("vectors of numbers", "This call");
    return steps(0, rows);
  }

  /** A copy of one sequence for each row, as {@code [rows][steps][width]}. */
  public float[][][] toSequences() {
    require("sequences of numbers", "This call");
    float[][][] sequences = new float[rows][][];
    for (int row = 0, start = 0; row < rows; start += lengths[row++]) {
      sequences[row] = steps(start, lengths[row]);
    }
    return sequences;
  }

  /** This batch as the data of an input, if it fits. */
  Feed.Input feed(Program.Input input) {
    Shape shape = input.shape();
    String subject = "Input '" + input.name() + "'";
    require(describe(shape.sequence(), !shape.ids(), input.vocabulary() != null), subject);
    if (numbers == null) {
      int[] known =
          words == null
              ? ids
              : Arrays.stream(words)
                  .mapToInt(word -> input.vocabulary().getOrDefault(word, 0))
                  .toArray();
      return new Feed.Input(null, IntBuffer.wrap(known), lengths);
    }
    boolean empty =
        lengths == null ? rows == 0 : Arrays.stream(lengths).allMatch(steps -> steps == 0);
    if (!empty && width != shape.width()) {
      throw new ShapeException("%s expects width %d, got %d.", subject, shape.width(), width);
    }
    for (int index = 0; index < numbers.length; index++) {
      if (!Float.isFinite(numbers[index])) {
        throw new ShapeException(
            "%s expects finite numbers, got %s in column %d.",
            subject, numbers[index], index % width);
      }
    }
    return new Feed.Input(FloatBuffer.wrap(numbers), null, lengths);
  }

  private float[][] steps(int start, int count) {
    float[][] steps = new float[count][];
    Arrays.setAll(
        steps,
        step -> Arrays.copyOfRange(numbers, (start + step) * width, (start + step + 1) * width));
    return steps;
  }

  private void require(String expected, String subject) {
    String actual = describe(lengths != null, numbers != null, words != null);
    if (!actual.equals(expected)) {
      throw new ShapeException("%s expects %s, but the batch holds %s.", subject, expected, actual);
    }
  }

  private static String describe(boolean sequence, boolean numbers, boolean words) {
    String items = numbers ? "numbers" : words ? "strings" : "ids";
    return (sequence ? "sequences of " : numbers ? "vectors of " : "single ") + items;
  }
}
