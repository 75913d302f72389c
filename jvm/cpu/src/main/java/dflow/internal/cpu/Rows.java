package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.ShapeException;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Commands.Kind;
import java.nio.FloatBuffer;
import java.util.Objects;

/** The kernels that copy, group and sum rows, and those that work on a whole row at a time. */
record Rows(Commands commands) {
  /** Host values become part of the command. */
  void fill(FloatBuffer source, Tensor result) {
    int size = result.size();
    commands.begin(Kind.FILL, 1).at(result).word(size);
    for (int at = 0; at < size; at += 2) {
      float next = at + 1 < size ? source.get(at + 1) : 0;
      commands.pair(Float.floatToRawIntBits(source.get(at)), Float.floatToRawIntBits(next));
    }
    commands.end();
  }

  void clear(Tensor result) {
    commands.begin(Kind.CLEAR, 1).at(result).word(result.size()).end();
  }

  void copyColumns(Tensor source, int sourceStart, int count, int resultStart, Tensor result) {
    Objects.checkFromIndexSize(sourceStart, count, source.width());
    Objects.checkFromIndexSize(resultStart, count, result.width());
    require(source.rows() <= result.rows(), "copy");
    begin(Kind.COPY, source.rows(), count)
        .word(source.address() + (long) sourceStart * Float.BYTES)
        .word(source.width())
        .word(result.address() + (long) resultStart * Float.BYTES)
        .word(result.width())
        .end();
  }

  void gather(Tensor source, int[] index, Tensor result) {
    require(fits(result, index.length, source.width()), "gather");
    begin(Kind.GATHER, index.length, source.width()).word(source.rows()).at(source).at(null);
    commands.at(null).at(result).index(index, source.rows()).end();
  }

  /**
   * A gather or a scatter of columns. The index has one entry for each column of {@code listed}.
   */
  void columns(Kind kind, Tensor source, int[] index, Tensor result) {
    Tensor listed = kind == Kind.GATHER_COLUMNS ? result : source;
    int named = (kind == Kind.GATHER_COLUMNS ? source : result).width();
    require(source.rows() == result.rows() && listed.width() == index.length, "columns");
    for (int column : index) {
      require(column >= 0, "columns");
    }
    begin(kind, source.rows(), index.length).word(named).at(source).at(null).at(null).at(result);
    commands.index(index, named).end();
  }

  void reduce(boolean maximum, Tensor source, Tensor result) {
    require(fits(result, source.rows(), 1) && source.width() > 0, "a row");
    begin(Kind.REDUCE, source.rows(), source.width()).number(maximum ? 1 : 0);
    commands.at(source).at(null).at(result).end();
  }

  /** Does {@link Kernels#pickClasses}, and adds its sum to the double at an address. */
  void pickClasses(
      Tensor scores, Tensor classes, Tensor weights, float scale, Tensor gradient, long sum) {
    require(fits(classes, scores.rows(), 1) && alike(scores, gradient), "a loss");
    require(weights == null || alike(classes, weights), "a loss");
    for (int row = 0; row < classes.rows(); row++) {
      float label = valueAt(classes, row);
      boolean counts = weights == null || valueAt(weights, row) != 0;
      if (counts && !(label >= 0 && label < scores.width())) {
        throw new ShapeException(
            "Expected class ids from 0 to %d, got %d.", scores.width() - 1, (int) label);
      }
    }
    commands.begin(Kind.PICK_CLASSES, 1).word(scores.rows()).word(scores.width()).number(scale);
    commands.at(scores).at(classes).at(weights).at(gradient).word(sum).end();
  }

  private static float valueAt(Tensor tensor, int index) {
    return tensor.block().host().get(tensor.offset() + index);
  }

  void logMatmul(boolean maximum, Tensor source, Tensor matrix, Tensor result) {
    beginLogMatmul(source, matrix, result).flag(maximum).at(source).at(matrix).at(null).at(null);
    commands.at(result).at(null).end();
  }

  void logMatmulBackward(
      Tensor source, Tensor matrix, Tensor output, Tensor gradient, Tensor sum, Tensor result) {
    require(alike(output, gradient) && alike(matrix, sum) && alike(source, result), "a product");
    beginLogMatmul(source, matrix, output).flag(false).at(source).at(matrix).at(output);
    commands.at(gradient).at(result).at(sum).end();
  }

  private Commands beginLogMatmul(Tensor source, Tensor matrix, Tensor output) {
    require(source.width() == matrix.rows(), "a product");
    require(fits(output, source.rows(), matrix.width()), "a product");
    commands.begin(Kind.LOG_MATMUL, 1).word(source.rows()).word(matrix.rows());
    return commands.word(matrix.width());
  }

  /** Scatter, or the maximum. */
  void group(Kind kind, Tensor source, int[] index, Tensor result) {
    require(fits(source, index.length, result.width()), "scatter");
    commands.begin(kind, 1).word(index.length).word(source.width()).word(result.rows());
    commands.at(source).at(null).at(null).at(result).index(index, result.rows()).end();
  }

  void maximumBackward(Tensor source, int[] index, Tensor output, Tensor gradient, Tensor result) {
    require(fits(source, index.length, output.width()), "maximum");
    require(alike(output, gradient) && alike(source, result), "maximum");
    commands.begin(Kind.MAXIMUM_BACKWARD, 1).word(index.length).word(source.width());
    commands.word(output.rows()).at(source).at(output).at(gradient).at(result);
    commands.index(index, output.rows()).end();
  }

  void dropout(Tensor source, Mask mask, Tensor result) {
    require(alike(source, result) && mask.keys().length == source.rows(), "dropout");
    begin(Kind.DROPOUT, source.rows(), source.width()).word(mask.threshold());
    commands.number(1f / (1f - mask.rate())).at(source).at(result);
    for (long key : mask.keys()) {
      commands.word(key);
    }
    commands.end();
  }

  /** Adds to a result of one row, one column or one value. */
  void sum(Tensor source, Tensor result) {
    boolean down = result.width() > 1;
    int rows = down || result.rows() > 1 ? source.rows() : 1;
    int width = down || result.rows() > 1 ? source.width() : source.size();
    require(down ? fits(result, 1, width) : fits(result, rows, 1), "accumulate");
    commands.begin(down ? Kind.SUM_ROWS : Kind.SUM_COLUMNS, 1).word(rows).word(width).word(0);
    commands.at(source).at(null).at(result).end();
  }

  /** Adds the values, or their squares, to the double at an address. */
  void total(Tensor source, boolean squares, long address) {
    commands.begin(Kind.TOTAL, commands.threads.passParts(source.size()));
    commands.word(source.size()).flag(squares).at(source).word(address).end();
  }

  /** A function from rows to rows. The gradient is null unless this is its backward pass. */
  void rowwise(Kind kind, double option, Tensor source, Tensor gradient, Tensor result) {
    require(alike(source, result) && (gradient == null || alike(source, gradient)), "a row");
    begin(kind, source.rows(), source.width()).number(option).at(source).at(gradient).at(result);
    commands.end();
  }

  private Commands begin(Kind kind, int rows, int width) {
    int parts = commands.threads.passParts((long) rows * width);
    return commands.begin(kind, parts).word(rows).word(width);
  }

  static boolean fits(Tensor tensor, long rows, int width) {
    return tensor.rows() == rows && tensor.width() == width;
  }

  static boolean alike(Tensor one, Tensor other) {
    return fits(one, other.rows(), other.width());
  }
}
