package dflow.internal.cudnn;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Formula.Instruction;
import dflow.internal.backend.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.stream.Collectors;

/**
 * Compiles each formula to a kernel of its own. Widths and columns are arguments, so formulas that
 * differ only in those share one.
 */
final class Formulas {
  /** The size of Block below. */
  private static final int BLOCK_BYTES = 16;

  private static final String FUNCTIONS = Compiler.file("functions.cu");
  private static final String TEMPLATE =
      """
      struct Block { float *first; int row_step, column_step; };
      struct Blocks { Block each[%d]; };
      #define AT(block) block.first[row * block.row_step + column * block.column_step]
      #define BLOCK(number) AT(blocks.each[number])
      KERNEL evaluate(int size, int width, const __grid_constant__ Blocks blocks) {
        EACH(at, size) {
          int row = at / width, column = at %% width;
          float r[%d];
      %s  }
      }
      """;

  /** {@code accesses} are the reads and writes, in order. */
  private record Compiled(Library.Kernel kernel, List<Instruction> accesses) {}

  private final Library library;
  private final Launcher launcher;
  private final Map<Formula, Compiled> compiled = new WeakHashMap<>();

  Formulas(Library library, Launcher launcher) {
    this.library = library;
    this.launcher = launcher;
  }

  void run(Formula formula, Tensor[] sources, Tensor[] results) {
    int size = results[0].rows() * formula.width();
    if (size == 0 || formula.instructions().isEmpty()) {
      return;
    }
    Compiled code = compiled.computeIfAbsent(formula, this::compile);
    ByteBuffer blocks =
        ByteBuffer.allocate(code.accesses.size() * BLOCK_BYTES).order(ByteOrder.nativeOrder());
    for (Instruction access : code.accesses) {
      Tensor tensor = (access.function().equals(Formula.READ) ? sources : results)[access.tensor()];
      // A step of 0 repeats a tensor's only row or column.
      blocks.putLong(tensor.address() + Transfers.bytes(access.column()));
      blocks.putInt(tensor.rows() > 1 ? tensor.width() : 0).putInt(tensor.width() > 1 ? 1 : 0);
    }
    launcher.overValues(code.kernel, size, formula.width(), blocks);
  }

  private Compiled compile(Formula formula) {
    StringBuilder body = new StringBuilder();
    int blocks = 0;
    for (Instruction step : formula.instructions()) {
      String register = "r[" + step.register() + "]";
      String statement =
          switch (step.function()) {
            case Formula.READ -> register + " = BLOCK(" + blocks++ + ");";
            case Formula.WRITE -> "BLOCK(" + blocks++ + ") = " + register + ";";
            case Formula.CONSTANT ->
                register + " = __int_as_float(" + Float.floatToRawIntBits(step.number()) + ");";
            default -> register + " = function_" + step.function() + operands(step) + ";";
          };
      body.append("    ").append(statement).append('\n');
    }
    String source = String.format(Locale.ROOT, TEMPLATE, blocks, formula.registers(), body);
    return new Compiled(
        library.kernel("evaluate", FUNCTIONS + source),
        formula.instructions().stream().filter(Instruction::accessesMemory).toList());
  }

  private static String operands(Instruction step) {
    return step.operands().stream()
        .map(register -> "r[" + register + "]")
        .collect(Collectors.joining(", ", "(", ")"));
  }
}
