package dflow.internal.backend;

import java.util.List;

/**
 * Arithmetic on blocks of columns that is done in one pass over memory, as a program for a machine
 * whose registers each hold one value of every block.
 *
 * @param width the columns in each block
 */
public record Formula(int width, int registers, List<Instruction> instructions) {
  /** Fills a register from a block of a source. */
  public static final String READ = "read";

  /** Copies a register to a block of a result. */
  public static final String WRITE = "write";

  /** Fills a register with the instruction's number. */
  public static final String CONSTANT = "constant";

  /**
   * One operation: one of the three above, or a function that every backend has a line for.
   *
   * @param register where its result goes, which may be an operand's, or what is written out
   * @param operands up to three registers
   * @param tensor the number of the source or result, in which the block starts at {@code column}
   */
  public record Instruction(
      String function, int register, List<Integer> operands, int tensor, int column, float number) {
    /** Whether it is a read or a write. */
    public boolean accessesMemory() {
      return function.equals(READ) || function.equals(WRITE);
    }
  }
}
