package dflow;

import static dflow.internal.Arguments.given;

import dflow.Port.Items;
import dflow.internal.backend.Tensor;
import java.io.Serializable;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Immutable rows of numbers, ids or strings. Sequences may differ in length. */
public final class Batch implements Serializable {
  private static final long serialVersionUID = 1L;

  private final int rows;
  private final int width;

  /** Where each sequence starts and, last, where they end. Null unless the rows are sequences. */
  private final int[] starts;

  // One of these three holds the rows, one after another.
  final float[] numbers;
  final int[] ids;
  final String[] words;

  private Batch(int rows, int[] starts, int width, float[] numbers, int[] ids, String[] words) {
    this.rows = rows;
    this.starts = starts;
    this.width = width;
    this.numbers = numbers;
    this.ids = ids;
    this.words = words;
  }

  /** Takes over an array of vectors. */
  static Batch adopt(float[] numbers, int width) {
    return new Batch(numbers.length / width, null, width, numbers, null, null);
  }

  /** For a {@code sequence} input: each row is {@code [steps][width]}. */
  public static Batch sequences(float[][]... rows) {
    return vectors(each(rows).flatMap(Arrays::stream).toArray(float[][]::new))
        .group(each(rows).mapToInt(row -> row.length).toArray());
  }

  /** For a {@code vector} input, or one step of a {@code sequence}: each row is {@code [width]}. */
  public static Batch vectors(float[]... rows) {
    int width = given("rows", rows).length == 0 ? 0 : given("Each row", rows[0]).length;
    FloatBuffer numbers = FloatBuffer.allocate(Tensor.checkSize((long) rows.length * width));
    for (float[] row : rows) {
      if (given("Each row", row).length != width) {
        throw new ShapeException("A batch has one width, got %d and %d.", width, row.length);
      }
      numbers.put(row);
    }
    return new Batch(rows.length, null, width, numbers.array(), null, null);
  }

  /** Vectors that lie one after another in one array, which is copied. */
  public static Batch flat(float[] values, int width) {
    if (width < 1 || given("values", values).length % width != 0) {
      throw new ShapeException("The values do not make whole vectors of width %d.", width);
    }
    return adopt(values.clone(), width);
  }

  /** For a {@code tokens} input whose vocabulary is a count. */
  public static Batch tokens(int[]... rows) {
    return categories(each(rows).flatMapToInt(Arrays::stream).toArray())
        .group(each(rows).mapToInt(row -> row.length).toArray());
  }

  /** For a {@code tokens} input whose vocabulary is a list of strings. */
  public static Batch tokens(String[]... rows) {
    return categories(each(rows).flatMap(Arrays::stream).toArray(String[]::new))
        .group(each(rows).mapToInt(row -> row.length).toArray());
  }

  /** For a {@code category} input, or one step of {@code tokens}, whose vocabulary is a count. */
  public static Batch categories(int... rows) {
    return new Batch(given("rows", rows).length, null, 1, null, rows.clone(), null);
  }

  /** For a {@code category} input, or one step of {@code tokens}, with a list of strings. */
  public static Batch categories(String... rows) {
    if (Arrays.asList(given("rows", rows)).contains(null)) {
      throw new ShapeException("A batch of strings cannot hold null.");
    }
    return new Batch(rows.length, null, 1, null, null, rows.clone());
  }

  /** These rows as the steps of sequences, whose lengths add up to {@link #rows()}. */
  public Batch group(int... lengths) {
    require(false, items(), "group");
    if (IntStream.of(given("lengths", lengths)).anyMatch(length -> length < 0)
        || IntStream.of(lengths).asLongStream().sum() != rows) {
      throw new ShapeException("lengths must be 0 or more, and add up to %d.", rows);
    }
    int[] bounds = new int[lengths.length + 1];
    for (int row = 0; row < lengths.length; row++) {
      bounds[row + 1] = bounds[row] + lengths[row];
    }
    return new Batch(lengths.length, bounds, width, numbers, ids, words);
  }

  /** The rows at these positions, in this order. */
  public Batch select(int... positions) {
    for (int row : given("positions", positions)) {
      if (row < 0 || row >= rows) {
        throw new ShapeException("There is no row %d in a batch of %d.", row, rows);
      }
    }
    int[] steps =
        IntStream.of(positions)
            .flatMap(row -> IntStream.range(start(row), start(row + 1)))
            .toArray();
    Batch taken;
    if (ids != null) {
      taken = categories(IntStream.of(steps).map(step -> ids[step]).toArray());
    } else if (words != null) {
      taken = categories(IntStream.of(steps).mapToObj(step -> words[step]).toArray(String[]::new));
    } else {
      taken = vectors(IntStream.of(steps).mapToObj(this::vector).toArray(float[][]::new));
    }
    return isSequence() ? taken.group(IntStream.of(positions).map(this::length).toArray()) : taken;
  }

  /** The number of rows. */
  public int rows() {
    return rows;
  }

  /** The number of values in a vector, or 1 for ids and strings. */
  public int width() {
    return width;
  }

  /** Whether each row has steps. */
  public boolean isSequence() {
    return starts != null;
  }

  /** The number of steps in each sequence. */
  public int[] lengths() {
    require(true, items(), "lengths");
    int[] lengths = new int[rows];
    Arrays.setAll(lengths, this::length);
    return lengths;
  }

  /** A copy of one vector for each row, as {@code [rows][width]}. */
  public float[][] toVectors() {
    require(false, Items.NUMBERS, "toVectors");
    return vectors(0, rows);
  }

  /** A copy of one sequence for each row, as {@code [rows][steps][width]}. */
  public float[][][] toSequences() {
    require(true, Items.NUMBERS, "toSequences");
    float[][][] sequences = new float[rows][][];
    Arrays.setAll(sequences, row -> vectors(start(row), length(row)));
    return sequences;
  }

  /** A copy of every number: row after row, and in a sequence step after step. */
  public float[] toFlat() {
    require(isSequence(), Items.NUMBERS, "toFlat");
    return numbers.clone();
  }

  /** A copy of one string for each row. */
  public String[] toCategories() {
    require(false, Items.STRINGS, "toCategories");
    return words.clone();
  }

  /** A copy of one sequence of strings for each row, as {@code [rows][steps]}. */
  public String[][] toTokens() {
    require(true, Items.STRINGS, "toTokens");
    String[][] tokens = new String[rows][];
    Arrays.setAll(tokens, row -> Arrays.copyOfRange(words, start(row), start(row + 1)));
    return tokens;
  }

  /** A copy of one sequence of ids for each row, as {@code [rows][steps]}. */
  public int[][] toTokenIds() {
    require(true, Items.IDS, "toTokenIds");
    int[][] tokens = new int[rows][];
    Arrays.setAll(tokens, row -> Arrays.copyOfRange(ids, start(row), start(row + 1)));
    return tokens;
  }

  @Override
  public String toString() {
    return "Batch of " + rows + " " + describe(isSequence(), items());
  }

  /** Each vector of scores as the label of its largest, or of the first of those. */
  Batch best(String output, List<String> labels) {
    String[] best = new String[count()];
    for (int item = 0; item < best.length; item++) {
      int top = best(numbers, item * width, width);
      if (top < 0) {
        throw new ShapeException(
            "Output '%s' has a score that is NaN at %s, so no class is the best. Scale the inputs"
                + " down.",
            output, locate(item));
      }
      best[item] = labels.get(top);
    }
    return new Batch(rows, starts, 1, null, null, best);
  }

  /** The column of the first largest of some scores, or -1 if one is NaN. */
  static int best(float[] scores, int start, int width) {
    int top = 0;
    for (int column = 0; column < width; column++) {
      if (Float.isNaN(scores[start + column])) {
        return -1;
      }
      top = scores[start + column] > scores[start + top] ? column : top;
    }
    return top;
  }

  Items items() {
    return numbers != null ? Items.NUMBERS : ids != null ? Items.IDS : Items.STRINGS;
  }

  /** The number of steps in all, or of rows if they have none. */
  int count() {
    return start(rows);
  }

  /** Where the caller finds one of those. */
  String locate(int position) {
    int row = 0;
    while (start(row + 1) <= position) {
      row++;
    }
    return "row " + row + (isSequence() ? ", step " + (position - start(row)) : "");
  }

  void require(boolean sequence, Items items, String subject) {
    if (isSequence() != sequence || items() != items) {
      throw new ShapeException(
          "%s expects %s, but the batch holds %s.",
          subject, describe(sequence, items), describe(isSequence(), items()));
    }
  }

  private int start(int row) {
    return starts == null ? row : starts[row];
  }

  private int length(int row) {
    return start(row + 1) - start(row);
  }

  private float[] vector(int position) {
    return Arrays.copyOfRange(numbers, position * width, (position + 1) * width);
  }

  private float[][] vectors(int start, int count) {
    float[][] vectors = new float[count][];
    Arrays.setAll(vectors, index -> vector(start + index));
    return vectors;
  }

  private static <T> Stream<T> each(T[] rows) {
    return Arrays.stream(given("rows", rows)).map(row -> given("Each row", row));
  }

  private static String describe(boolean sequence, Items items) {
    String form = sequence ? "sequences of " : items == Items.NUMBERS ? "vectors of " : "single ";
    return form + items.name().toLowerCase(Locale.ROOT);
  }
}
