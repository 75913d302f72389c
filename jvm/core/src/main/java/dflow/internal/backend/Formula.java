package dflow.internal.backend;

import java.util.List;

/**
 * Arithmetic on blocks of columns that is done in one pass over memory, as a program for a machine
 * whose registers each hold one value of every block.
 *
 * @param width the columns in each block
 */
public record Formula(int width, int registers, List<Instruction> instructions) {
  /** What an instruction does. A slope is the gradient of its function's argument. */
  public enum Operation {
    /** Reads the block of source {@code left} that starts at column {@code right}. */
    READ(0),
    /** Writes to the block of result {@code left} that starts at column {@code right}. */
    WRITE(0),
    CONSTANT(0),
    ADD(2),
    SUBTRACT(2),
    MULTIPLY(2),
    DIVIDE(2),
    /** 1 where the left is greater, else 0. */
    GREATER(2),
    SQRT(1),
    /** To within the instruction's number of zero. */
    CLIP(1),
    TANH(1),
    SIGMOID(1),
    /** With the instruction's number as its slope below zero. */
    RELU(1),
    HARD_SIGMOID(1),
    /** With the instruction's number as its scale. */
    ELU(1),
    GELU(1),
    SILU(1),
    SOFTPLUS(1),
    // These two take the function's output, and that output's gradient.
    TANH_SLOPE(2),
    SIGMOID_SLOPE(2),
    // The others take the function's argument, and its output's gradient.
    RELU_SLOPE(2),
    HARD_SIGMOID_SLOPE(2),
    ELU_SLOPE(2),
    GELU_SLOPE(2),
    SILU_SLOPE(2),
    SOFTPLUS_SLOPE(2);

    private final int operands;

    Operation(int operands) {
      this.operands = operands;
    }

    /** How many of {@code left} and {@code right} are registers. */
    public int operands() {
      return operands;
    }
  }

  /**
   * One operation.
   *
   * @param register where its result goes, which may be an operand's, or what is written out
   */
  public record Instruction(Operation operation, int register, int left, int right, float number) {}
}
