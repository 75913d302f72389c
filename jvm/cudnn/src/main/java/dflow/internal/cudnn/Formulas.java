package dflow.internal.cudnn;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Formula.Instruction;
import dflow.internal.backend.Formula.Operation;
import dflow.internal.backend.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;

/**
 * Runs a formula on the interpreting kernel. The instructions travel as its argument, so a step of
 * a scan uploads nothing; the registers are in memory, so a long formula can take several launches.
 */
final class Formulas {
  // The size of Instructions in kernels.cu.
  private static final int INSTRUCTIONS = 64;
  private static final int INSTRUCTION_BYTES = 24;

  /** Rows are taken in slabs whose registers hold about this many values in all. */
  private static final int SLAB_VALUES = 1 << 22;

  private final Launcher launcher;
  private final Scratch scratch;
  private final ByteBuffer encoded =
      ByteBuffer.allocate(INSTRUCTIONS * INSTRUCTION_BYTES).order(ByteOrder.nativeOrder());

  Formulas(Launcher launcher, Scratch scratch) {
    this.launcher = launcher;
    this.scratch = scratch;
  }

  void run(Formula formula, Tensor[] sources, Tensor[] results) {
    List<Instruction> instructions = formula.instructions();
    int rowValues = Tensor.checkSize((long) formula.width() * Math.max(1, formula.registers()));
    int slab = Math.max(1, SLAB_VALUES / rowValues);
    for (int row = 0; row < sources[0].rows(); row += slab) {
      int rows = Math.min(slab, sources[0].rows() - row);
      long registers = scratch.reserve(Transfers.bytes(rows * rowValues));
      for (int first = 0; first < instructions.size(); first += INSTRUCTIONS) {
        int count = Math.min(INSTRUCTIONS, instructions.size() - first);
        encoded.clear();
        for (Instruction step : instructions.subList(first, first + count)) {
          encode(step, row, step.operation() == Operation.READ ? sources : results);
        }
        launcher.overValues(
            "evaluate", rows * formula.width(), formula.width(), count, encoded, registers);
      }
    }
  }

  private void encode(Instruction step, int row, Tensor[] tensors) {
    encoded.putInt(step.operation().ordinal()).putInt(step.register());
    if (step.operation() == Operation.READ || step.operation() == Operation.WRITE) {
      Tensor tensor = tensors[step.left()];
      long start = tensor.address() + Transfers.bytes(row * tensor.width() + step.right());
      encoded.putInt(tensor.width()).putInt(0).putLong(start);
    } else {
      encoded.putInt(step.left()).putInt(step.right()).putFloat(step.number()).putInt(0);
    }
  }
}
