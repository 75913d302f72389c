package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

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

  /** A softmax or a normalisation. The gradient is null unless the kind is a backward one. */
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
