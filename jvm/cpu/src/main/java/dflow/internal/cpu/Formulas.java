package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Formula;
import dflow.internal.backend.Formula.Instruction;
import dflow.internal.backend.Formula.Operation;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Commands.Kind;
import java.util.List;
import java.util.Objects;

/** Sends formulas to the native evaluator. */
record Formulas(Commands commands) {
  /** By operation, its number in formula.h. The two are matched by name. */
  private static final int[] FUNCTIONS = numbers();

  private static int[] numbers() {
    List<String> names = List.of(Native.functions().split(" "));
    int[] numbers = new int[Operation.values().length];
    for (Operation operation : Operation.values()) {
      numbers[operation.ordinal()] = names.indexOf(operation.name());
      if (numbers[operation.ordinal()] < 0) {
        throw new IllegalStateException("formula.h has no line for " + operation + ".");
      }
    }
    return numbers;
  }

  /** An operand of one row or one column is repeated. */
  void combine(Arithmetic arithmetic, Tensor left, Tensor right, Tensor result) {
    Operation operation =
        switch (arithmetic) {
          case ADD -> Operation.ADD;
          case SUBTRACT -> Operation.SUBTRACT;
          case MULTIPLY -> Operation.MULTIPLY;
        };
    List<Instruction> instructions =
        List.of(
            new Instruction(Operation.READ, 0, 0, 0, 0),
            new Instruction(Operation.READ, 1, 1, 0, 0),
            new Instruction(operation, 0, 0, 1, 0),
            new Instruction(Operation.WRITE, 0, 0, 0, 0));
    run(new Formula(result.width(), 2, instructions), new Tensor[] {left, right}, result);
  }

  /** A source of one row or one column is repeated. */
  void run(Formula formula, Tensor[] sources, Tensor... results) {
    int rows = results[0].rows();
    int width = formula.width();
    if (rows == 0) {
      return;
    }
    // Whole tensors are taken as one long row, so that a narrow width wastes no lanes.
    boolean flat = whole(sources, rows, width) && whole(results, rows, width);
    List<Instruction> instructions = formula.instructions();
    long work = (long) rows * width * instructions.size() / 4;
    commands.begin(Kind.EVALUATE, commands.threads.passParts(work));
    commands.word(flat ? 1 : rows).word(flat ? (long) rows * width : width);
    commands.word(formula.registers()).word(instructions.size());
    for (Instruction step : instructions) {
      Operation operation = step.operation();
      int operands = operation.operands();
      commands.pair(FUNCTIONS[operation.ordinal()], register(formula, step.register()));
      commands.pair(
          operands > 0 ? register(formula, step.left()) : 0,
          operands > 1 ? register(formula, step.right()) : 0);
      if (operation == Operation.READ) {
        block(sources[step.left()], step.right(), rows, width, true);
      } else if (operation == Operation.WRITE) {
        block(results[step.left()], step.right(), rows, width, false);
      } else {
        commands.pair(Float.floatToRawIntBits(step.number()), 0).word(0).word(0);
      }
    }
    commands.end();
  }

  private void block(Tensor tensor, int column, int rows, int width, boolean mayRepeat) {
    boolean oneRow = mayRepeat && tensor.rows() == 1;
    boolean oneColumn = mayRepeat && tensor.width() == 1 && width > 1;
    require(oneRow || tensor.rows() == rows, "a formula");
    Objects.checkFromIndexSize(column, oneColumn ? 1 : width, tensor.width());
    commands.pair(0, oneColumn ? 1 : 0).word(tensor.address() + (long) column * Float.BYTES);
    commands.word(oneRow ? 0 : tensor.width());
  }

  private static int register(Formula formula, int number) {
    return Objects.checkIndex(number, formula.registers());
  }

  private static boolean whole(Tensor[] tensors, int rows, int width) {
    for (Tensor tensor : tensors) {
      if (!Rows.fits(tensor, rows, width)) {
        return false;
      }
    }
    return true;
  }
}
