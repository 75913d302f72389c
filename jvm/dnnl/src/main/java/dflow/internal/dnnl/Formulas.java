package dflow.internal.dnnl;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Formula.Instruction;
import dflow.internal.backend.Formula.Operation;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;

/** Runs a formula on host memory. Each register is a tile, and each instruction a short loop. */
final class Formulas {
  /** By operation. Called through a table, the loops are compiled one by one, and so vectorised. */
  private static final Loop[] LOOPS =
      Arrays.stream(Operation.values()).map(Formulas::loop).toArray(Loop[]::new);

  private interface Loop {
    void run(float[] left, float[] right, float number, float[] result, int count);
  }

  private Formulas() {}

  /** Works on the rows from {@code first} up to {@code end}. */
  static void run(Formula formula, Tensor[] sources, Tensor[] results, int first, int end) {
    float[][] registers = Tiles.mine().registers(formula.registers());
    List<Instruction> instructions = formula.instructions();
    int width = formula.width();
    int tileRows = Math.max(1, Tiles.SIZE / width);
    for (int row = first; row < end; row += tileRows) {
      int rows = Math.min(tileRows, end - row);
      for (int column = 0; column < width; column += Tiles.SIZE) {
        int columns = Math.min(Tiles.SIZE, width - column);
        for (int index = 0; index < instructions.size(); index++) {
          Instruction step = instructions.get(index);
          float[] tile = registers[step.register()];
          switch (step.operation()) {
            case READ ->
                read(sources[step.left()], row, rows, step.right() + column, columns, tile);
            case WRITE ->
                write(tile, row, rows, step.right() + column, columns, results[step.left()]);
            default ->
                LOOPS[step.operation().ordinal()].run(
                    registers[step.left()],
                    registers[step.right()],
                    step.number(),
                    tile,
                    rows * columns);
          }
        }
      }
    }
  }

  private static Loop loop(Operation operation) {
    return switch (operation) {
      case READ, WRITE -> null;
      case CONSTANT -> (x, y, number, to, count) -> Arrays.fill(to, 0, count, number);
      case ADD -> (x, y, number, to, count) -> Vectors.add(x, y, to, count);
      case SUBTRACT -> (x, y, number, to, count) -> Vectors.subtract(x, y, to, count);
      case MULTIPLY -> (x, y, number, to, count) -> Vectors.multiplyAndFlush(x, y, to, count);
      case TANH -> (x, y, number, to, count) -> Vectors.tanh(x, to, count);
      case SIGMOID -> (x, y, number, to, count) -> Vectors.sigmoid(x, to, count);
      case RELU -> (x, y, number, to, count) -> Vectors.relu(x, number, to, count);
      case HARD_SIGMOID -> (x, y, number, to, count) -> Vectors.hardSigmoid(x, to, count);
      case TANH_SLOPE -> (x, y, number, to, count) -> Vectors.tanhSlope(x, y, to, count);
      case SIGMOID_SLOPE -> (x, y, number, to, count) -> Vectors.sigmoidSlope(x, y, to, count);
      case RELU_SLOPE -> (x, y, number, to, count) -> Vectors.reluSlope(x, number, y, to, count);
      case HARD_SIGMOID_SLOPE ->
          (x, y, number, to, count) -> Vectors.hardSigmoidSlope(x, y, to, count);
    };
  }

  private static void read(
      Tensor source, int first, int rows, int column, int columns, float[] tile) {
    FloatBuffer host = source.block().host();
    int start = source.offset() + first * source.width() + column;
    if (columns == source.width()) {
      host.get(start, tile, 0, rows * columns);
      return;
    }
    for (int row = 0; row < rows; row++) {
      host.get(start + row * source.width(), tile, row * columns, columns);
    }
  }

  private static void write(
      float[] tile, int first, int rows, int column, int columns, Tensor result) {
    FloatBuffer host = result.block().host();
    int start = result.offset() + first * result.width() + column;
    if (columns == result.width()) {
      host.put(start, tile, 0, rows * columns);
      return;
    }
    for (int row = 0; row < rows; row++) {
      host.put(start + row * result.width(), tile, row * columns, columns);
    }
  }
}
