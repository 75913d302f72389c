package dflow.internal.tape;

import static dflow.internal.backend.Formula.CONSTANT;
import static dflow.internal.backend.Formula.READ;
import static dflow.internal.backend.Formula.WRITE;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Formula.Instruction;
import dflow.internal.table.Expression;
import dflow.internal.table.Table;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ToIntFunction;

/** Builds formulas, and their gradients, from numbered terms. Equal terms get one number. */
public final class Algebra {
  /** A term that goes to a result, from a column on. */
  record Write(int term, int result, int column) {}

  private static final List<String> OPERANDS = List.of("x", "y", "z");

  /** The common powers of x, which have faster spellings. */
  private static final Map<Float, String> POWERS =
      Map.of(
          -1f, "(divide 1 x)",
          -0.5f, "(divide 1 (sqrt x))",
          0.5f, "(sqrt x)",
          2f, "(square x)",
          3f, "(multiply x (square x))",
          4f, "(square (square x))");

  /** Instructions whose operands are terms, and that have no register yet. */
  private final List<Instruction> terms = new ArrayList<>();

  private final Map<List<Object>, Integer> numbers = new HashMap<>();
  private final int width;

  /** An algebra over blocks of this many columns. */
  public Algebra(int width) {
    this.width = width;
  }

  int width() {
    return width;
  }

  /** A block of a source. Two blocks of one source must be the same, or not overlap. */
  public int read(int source, int column) {
    return add(READ, List.of(), source, column, 0);
  }

  /** One number in every place. */
  public int constant(float value) {
    return add(CONSTANT, List.of(), 0, 0, value);
  }

  /** A function of terms, by the name that the backends know it by. */
  public int apply(String function, int... operands) {
    // Only a constant has a number.
    String power = function.equals("power") ? POWERS.get(terms.get(operands[1]).number()) : null;
    if (power != null) {
      return expand(Expression.of(power), name -> operands[0]);
    }
    Integer[] boxed = new Integer[operands.length];
    for (int index = 0; index < boxed.length; index++) {
      boxed[index] = operands[index];
    }
    return add(function, List.of(boxed), 0, 0, 0);
  }

  /** A term times a number. */
  public int times(int term, float factor) {
    return apply("multiply", term, constant(factor));
  }

  /** An expression in x, y and z, which are the first sources. */
  public int of(String expression) {
    return expand(Expression.of(expression), name -> read(OPERANDS.indexOf(name), 0));
  }

  private int expand(Expression expression, ToIntFunction<String> names) {
    if (expression.arguments() == null) {
      return expression.isNumber()
          ? constant(Float.parseFloat(expression.head()))
          : names.applyAsInt(expression.head());
    }
    int[] operands = new int[expression.arguments().size()];
    for (int index = 0; index < operands.length; index++) {
      operands[index] = expand(expression.arguments().get(index), names);
    }
    return apply(expression.head(), operands);
  }

  /** The program that writes each of these terms to the result of the same position. */
  public Formula writing(int... results) {
    List<Write> writes = new ArrayList<>();
    for (int term : results) {
      writes.add(new Write(term, writes.size(), 0));
    }
    return compile(writes);
  }

  /** The program that writes one expression in x, y and z. */
  public static Formula formula(int width, String expression) {
    Algebra algebra = new Algebra(width);
    return algebra.writing(algebra.of(expression));
  }

  private int add(String function, List<Integer> operands, int source, int column, float number) {
    Integer known =
        numbers.putIfAbsent(List.of(function, operands, source, column, number), terms.size());
    if (known != null) {
      return known;
    }
    terms.add(new Instruction(function, 0, operands, source, column, number));
    return terms.size() - 1;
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
      Instruction term = terms.get(number);
      if (gradients[number] != null && term.function().equals(READ)) {
        writes.add(new Write(gradients[number], term.tensor(), term.column()));
      } else if (gradients[number] != null && !term.operands().isEmpty()) {
        passOn(gradients, number);
      }
    }
    return writes;
  }

  /** The chain rule. Its product is 0 wherever either factor is, though the other be NaN. */
  private void passOn(Integer[] gradients, int number) {
    List<Integer> operands = terms.get(number).operands();
    List<Expression> slopes = Table.slopes(terms.get(number).function());
    ToIntFunction<String> names =
        name -> name.equals("result") ? number : operands.get(OPERANDS.indexOf(name));
    for (int index = 0; index < operands.size(); index++) {
      Expression slope = slopes.get(index);
      if (slope.head().equals("1")) {
        give(gradients, operands.get(index), gradients[number]);
      } else if (!slope.head().equals("0")) {
        give(
            gradients,
            operands.get(index),
            apply("chain", gradients[number], expand(slope, names)));
      }
    }
  }

  private void give(Integer[] gradients, int term, int part) {
    gradients[term] = gradients[term] == null ? part : apply("add", gradients[term], part);
  }

  /** The program for some writes. It reuses registers, so that they all stay in cache. */
  Formula compile(List<Write> writes) {
    int[] uses = new int[terms.size()];
    Map<Integer, List<Write>> byTerm = new HashMap<>();
    for (Write write : writes) {
      uses[write.term]++;
      byTerm.computeIfAbsent(write.term, term -> new ArrayList<>()).add(write);
    }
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
      Instruction term = terms.get(number);
      List<Integer> operands = new ArrayList<>();
      for (int operand : term.operands()) {
        operands.add(registers[operand]);
        taken.set(registers[operand], --uses[operand] > 0);
      }
      int register = taken.nextClearBit(0);
      instructions.add(
          new Instruction(
              term.function(), register, operands, term.tensor(), term.column(), term.number()));
      for (Write write : byTerm.getOrDefault(number, List.of())) {
        instructions.add(
            new Instruction(WRITE, register, List.of(), write.result, write.column, 0));
        uses[number]--;
      }
      registers[number] = register;
      taken.set(register, uses[number] > 0);
      most = Math.max(most, register + 1);
    }
    return new Formula(width, most, List.copyOf(instructions));
  }
}
