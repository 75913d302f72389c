package dflow.internal.tape;

import static dflow.internal.backend.Formula.Operation.ADD;
import static dflow.internal.backend.Formula.Operation.CONSTANT;
import static dflow.internal.backend.Formula.Operation.MULTIPLY;
import static dflow.internal.backend.Formula.Operation.READ;
import static dflow.internal.backend.Formula.Operation.SIGMOID_SLOPE;
import static dflow.internal.backend.Formula.Operation.TANH_SLOPE;
import static dflow.internal.backend.Formula.Operation.WRITE;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Formula;
import dflow.internal.backend.Formula.Instruction;
import dflow.internal.backend.Formula.Operation;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Builds formulas, and their gradients, from numbered terms. Equal terms get one number. */
public final class Algebra {
  private record Term(Operation operation, int left, int right, float number) {
    int[] operands() {
      return Arrays.copyOf(new int[] {left, right}, operation.operands());
    }
  }

  /** A term that goes to a result, from a column on. */
  record Write(int term, int result, int column) {}

  private final List<Term> terms = new ArrayList<>();
  private final Map<Term, Integer> numbers = new HashMap<>();
  private final int width;

  /** An algebra over blocks of this many columns. */
  public Algebra(int width) {
    this.width = width;
  }

  /** An activation of one term. It must not span rows. */
  public int activate(Activation activation, int argument) {
    return switch (activation.kind()) {
      case RELU -> apply(Operation.RELU, 0, argument);
      case LEAKY_RELU -> apply(Operation.RELU, activation.alpha(), argument);
      case ELU -> apply(Operation.ELU, activation.alpha(), argument);
      default -> apply(Operation.valueOf(activation.kind().name()), 0, argument);
    };
  }

  int width() {
    return width;
  }

  /** A block of a source. Two blocks of one source must be the same, or not overlap. */
  public int read(int source, int column) {
    return add(new Term(READ, source, column, 0));
  }

  /** One number in every place. */
  public int constant(float value) {
    return add(new Term(CONSTANT, 0, 0, value));
  }

  /** A function of one term. */
  public int apply(Operation function, float number, int argument) {
    return add(new Term(function, argument, 0, number));
  }

  /** A function of two terms. */
  public int combine(Operation operation, int left, int right) {
    return add(new Term(operation, left, right, 0));
  }

  /** A term times a number. */
  public int times(int term, float factor) {
    return combine(MULTIPLY, term, constant(factor));
  }

  /** The program that writes each of these terms to the result of the same position. */
  public Formula writing(int... results) {
    List<Write> writes = new ArrayList<>();
    for (int term : results) {
      writes.add(new Write(term, writes.size(), 0));
    }
    return compile(writes);
  }

  private int add(Term term) {
    int number = numbers.computeIfAbsent(term, fresh -> terms.size());
    if (number == terms.size()) {
      terms.add(term);
    }
    return number;
  }

  /**
   * The gradient of each block that the results depend on, as a write to its source's number and
   * column. The results' gradients are read as further sources, numbered from {@code sources}.
   */
  List<Write> gradients(List<Integer> results, int sources) {
    Integer[] gradients = new Integer[terms.size()];
    for (int index = 0; index < results.size(); index++) {
      give(gradients, results.get(index), read(sources + index, 0));
    }
    List<Write> writes = new ArrayList<>();
    for (int number = gradients.length - 1; number >= 0; number--) {
      Term term = terms.get(number);
      if (gradients[number] != null && term.operation == READ) {
        writes.add(new Write(gradients[number], term.left, term.right));
      } else if (gradients[number] != null) {
        int[] shares = shares(number, gradients[number]);
        for (int index = 0; index < shares.length; index++) {
          give(gradients, term.operands()[index], shares[index]);
        }
      }
    }
    return writes;
  }

  /** What each operand of a term gets of its gradient. */
  private int[] shares(int number, int gradient) {
    Term term = terms.get(number);
    return switch (term.operation) {
      case CONSTANT -> new int[0];
      case ADD -> new int[] {gradient, gradient};
      case SUBTRACT -> new int[] {gradient, times(gradient, -1)};
      case MULTIPLY ->
          new int[] {
            combine(MULTIPLY, gradient, term.right), combine(MULTIPLY, gradient, term.left)
          };
      case TANH -> new int[] {combine(TANH_SLOPE, number, gradient)};
      case SIGMOID -> new int[] {combine(SIGMOID_SLOPE, number, gradient)};
      case RELU, HARD_SIGMOID, ELU, GELU, SILU, SOFTPLUS -> {
        Operation slope = Operation.valueOf(term.operation + "_SLOPE");
        yield new int[] {add(new Term(slope, term.left, gradient, term.number))};
      }
      default -> throw new IllegalArgumentException(term.operation + " has no gradient rule.");
    };
  }

  private void give(Integer[] gradients, int term, int share) {
    gradients[term] = gradients[term] == null ? share : combine(ADD, gradients[term], share);
  }

  /** The program for some writes. It reuses registers, so that they all stay in cache. */
  Formula compile(List<Write> writes) {
    int[] uses = new int[terms.size()];
    writes.forEach(write -> uses[write.term]++);
    for (int number = uses.length - 1; number >= 0; number--) {
      for (int operand : terms.get(number).operands()) {
        uses[operand] += Math.min(uses[number], 1);
      }
    }
    List<Instruction> instructions = new ArrayList<>();
    int[] registers = new int[uses.length];
    BitSet taken = new BitSet();
    int most = 0;
    for (int number = 0; number < uses.length; number++) {
      if (uses[number] == 0) {
        continue;
      }
      Term term = terms.get(number);
      int[] fields = {term.left, term.right};
      for (int index = 0; index < term.operation.operands(); index++) {
        int operand = fields[index];
        fields[index] = registers[operand];
        taken.set(registers[operand], --uses[operand] > 0);
      }
      int register = taken.nextClearBit(0);
      instructions.add(
          new Instruction(term.operation, register, fields[0], fields[1], term.number));
      for (Write write : writes) {
        if (write.term == number) {
          instructions.add(new Instruction(WRITE, register, write.result, write.column, 0));
          uses[number]--;
        }
      }
      registers[number] = register;
      taken.set(register, uses[number] > 0);
      most = Math.max(most, register + 1);
    }
    return new Formula(width, most, List.copyOf(instructions));
  }
}
