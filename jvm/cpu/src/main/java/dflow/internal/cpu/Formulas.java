package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Formula.Instruction;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Commands.Kind;
import dflow.internal.tape.Algebra;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Sends formulas to the native evaluator. */
record Formulas(Commands commands) {
  /** By its name, each function's number in formula.h. */
  private static final Map<String, Integer> FUNCTIONS = numbers();

  private static final Formula SUM = Algebra.formula(1, "(add x y)");

  private static Map<String, Integer> numbers() {
    Map<String, Integer> numbers = new HashMap<>();
    for (String name : Native.functions().split(" ")) {
      numbers.put(name, numbers.size());
    }
    return numbers;
  }

  /** Adds a tensor to another of its size. */
  void add(Tensor source, Tensor result) {
    Tensor sum = result.reshape(1);
    run(SUM, new Tensor[] {sum, source.reshape(1)}, sum);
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
      Integer function = FUNCTIONS.get(step.function());
      if (function == null) {
        throw new IllegalStateException("formula.h has no line for " + step.function() + ".");
      }
      commands.pair(function, Objects.checkIndex(step.register(), formula.registers()));
      commands.pair(operand(formula, step, 0), operand(formula, step, 1));
      if (step.accessesMemory()) {
        boolean reads = step.function().equals(Formula.READ);
        block((reads ? sources : results)[step.tensor()], step.column(), rows, width, reads);
      } else {
        commands.pair(operand(formula, step, 2), Float.floatToRawIntBits(step.number()));
        commands.word(0).word(0);
      }
    }
    commands.end();
  }

  private void block(Tensor tensor, int column, int rows, int width, boolean mayRepeat) {
    boolean oneRow = mayRepeat && tensor.rows() == 1;
    boolean oneColumn = mayRepeat && tensor.width() == 1 && (width > 1 || oneRow && rows > 1);
    require(oneRow || tensor.rows() == rows, "a formula");
    Objects.checkFromIndexSize(column, oneColumn ? 1 : width, tensor.width());
    commands.pair(0, oneColumn ? 1 : 0).word(tensor.address() + (long) column * Float.BYTES);
    commands.word(oneRow ? 0 : tensor.width());
  }

  private static int operand(Formula formula, Instruction step, int index) {
    List<Integer> operands = step.operands();
    return index < operands.size()
        ? Objects.checkIndex(operands.get(index), formula.registers())
        : 0;
  }

  /** Whether each tensor has just the formula's shape, or is one value. */
  private static boolean whole(Tensor[] tensors, int rows, int width) {
    for (Tensor tensor : tensors) {
      if (tensor != null && !Rows.fits(tensor, rows, width) && tensor.size() != 1) {
        return false;
      }
    }
    return true;
  }
}
