package dflow.internal.cudnn;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Formula.Instruction;
import dflow.internal.backend.Formula.Operation;
import dflow.internal.backend.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.WeakHashMap;

/**
 * Compiles each formula to a kernel of its own. Widths and columns are arguments, so formulas that
 * differ only in those share one.
 */
final class Formulas {
  /** The size of Block below. */
  private static final int BLOCK_BYTES = 16;

  private static final String TEMPLATE =
      """
      struct Block { float *first; long stride; };
      struct Blocks { Block each[%d]; };
      #define BLOCK(number) blocks.each[number].first[row * blocks.each[number].stride + column]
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

  /** An operation in CUDA, of its operands x and y and the instruction's number. */
  private static String expression(Operation operation) {
    return switch (operation) {
      case CONSTANT -> "number";
      case ADD -> "x + y";
      case SUBTRACT -> "x - y";
      case MULTIPLY -> "x * y";
      case DIVIDE -> "x / y";
      case GREATER -> "x > y";
      case SQRT -> "sqrtf(x)";
      case CLIP -> "x < -number ? -number : x > number ? number : x";
      case TANH -> "tanhf(x)";
      case SIGMOID -> "sigmoid(x)";
      case RELU -> "x < 0 ? (number == 0 ? 0 : number * x) : x";
      case HARD_SIGMOID -> "x <= -3 ? 0 : x >= 3 ? 1 : x / 6 + 0.5f";
      case ELU -> "x < 0 ? number * expm1f(x) : x";
      case GELU -> "x * normal_below(x)";
      case SILU -> "x * sigmoid(x)";
      case SOFTPLUS -> "softplus(x)";
      case TANH_SLOPE -> "y * (1 - x * x)";
      case SIGMOID_SLOPE -> "y * x * (1 - x)";
      case RELU_SLOPE -> "x > 0 ? y : number * y";
      case HARD_SIGMOID_SLOPE -> "fabsf(x) < 3 ? y / 6 : 0";
      case ELU_SLOPE -> "x > 0 ? y : y * number * expf(x)";
      case GELU_SLOPE -> "y * (normal_below(x) + 0.39894228f * x * expf(-0.5f * x * x))";
      case SILU_SLOPE -> "y * sigmoid(x) * (1 + x * sigmoid(-x))";
      case SOFTPLUS_SLOPE -> "y * sigmoid(x)";
      case READ, WRITE -> throw new IllegalArgumentException(operation + " computes nothing");
    };
  }

  void run(Formula formula, Tensor[] sources, Tensor[] results) {
    int size = sources[0].rows() * formula.width();
    if (size == 0 || formula.instructions().isEmpty()) {
      return;
    }
    Compiled code = compiled.computeIfAbsent(formula, this::compile);
    ByteBuffer blocks =
        ByteBuffer.allocate(code.accesses.size() * BLOCK_BYTES).order(ByteOrder.nativeOrder());
    for (Instruction access : code.accesses) {
      Tensor tensor = (access.operation() == Operation.READ ? sources : results)[access.left()];
      blocks.putLong(tensor.address() + Transfers.bytes(access.right())).putLong(tensor.width());
    }
    launcher.overValues(code.kernel, size, formula.width(), blocks);
  }

  private Compiled compile(Formula formula) {
    StringBuilder body = new StringBuilder();
    int blocks = 0;
    for (Instruction step : formula.instructions()) {
      String register = "r[" + step.register() + "]";
      String statement =
          switch (step.operation()) {
            case READ -> register + " = BLOCK(" + blocks++ + ");";
            case WRITE -> "BLOCK(" + blocks++ + ") = " + register + ";";
            default ->
                "{ " + operands(step) + register + " = " + expression(step.operation()) + "; }";
          };
      body.append("    ").append(statement).append('\n');
    }
    String source = String.format(Locale.ROOT, TEMPLATE, blocks, formula.registers(), body);
    return new Compiled(
        library.kernel("evaluate", source),
        formula.instructions().stream().filter(Formulas::accessesMemory).toList());
  }

  private static String operands(Instruction step) {
    int count = step.operation().operands();
    return "float number = __int_as_float("
        + Float.floatToRawIntBits(step.number())
        + ")"
        + (count > 0 ? ", x = r[" + step.left() + "]" : "")
        + (count > 1 ? ", y = r[" + step.right() + "]" : "")
        + "; ";
  }

  private static boolean accessesMemory(Instruction step) {
    return step.operation() == Operation.READ || step.operation() == Operation.WRITE;
  }
}
