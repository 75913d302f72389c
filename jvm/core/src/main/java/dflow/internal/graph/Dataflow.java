package dflow.internal.graph;

import dflow.internal.graph.Shape.Level;
import dflow.internal.tape.Algebra;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.IntBinaryOperator;

/**
 * The primitive operations that a blueprint, or the step of a cell, lowers to. Each fills one
 * numbered slot from earlier ones. A {@link Schedule} decides which of them run together.
 */
final class Dataflow {
  /** Runs an operation on a pass's tape. */
  interface Body {
    Signal apply(Pass pass, List<Signal> arguments);
  }

  /** An operation whose every column depends on one column of each argument. */
  interface Pointwise {
    /** {@code operand} gives the term for an argument's number, shifted by some columns. */
    int term(Algebra algebra, IntBinaryOperator operand);
  }

  /** An operation of a layer. It has a body or is pointwise, or else the caller fills the slot. */
  record Slot(String layer, Shape shape, Body body, Pointwise pointwise, int[] arguments) {
    /** Whether it is one number, which formulas hold themselves. */
    boolean isLiteral() {
      return pointwise != null && arguments.length == 0;
    }
  }

  final List<Slot> slots = new ArrayList<>();
  final Declarations declarations;

  /** The slots of each where, and of each scan that has one in its step. */
  final BitSet choices = new BitSet();

  /** By the name of its node. */
  final Map<String, Crf> crfs = new HashMap<>();

  /** The name of the layer that is being lowered. */
  String layer;

  /** Whether its operations depend on the data's values, so that a recording would be wrong. */
  boolean varies;

  /** Whether any of its layers has dropout. */
  boolean drops;

  private final Map<Integer, Integer> parameters = new HashMap<>();

  /** By the slot of a sequence, its twin whose rows lie one after another. */
  private final Map<Integer, Symbol> twins = new HashMap<>();

  Dataflow(Declarations declarations) {
    this.declarations = declarations;
  }

  /** A slot that the caller fills. */
  Symbol source(Shape shape) {
    return append(shape, null, null);
  }

  Symbol add(Shape shape, Body body, Symbol... arguments) {
    return append(shape, body, null, arguments);
  }

  /** An operation that keeps its argument's rows and steps. */
  Symbol map(Shape shape, Symbol x, BiFunction<Pass, Value, Value> function) {
    return add(shape, (pass, in) -> in.get(0).with(function.apply(pass, in.get(0).value())), x);
  }

  /** The same for one that works on the last axis, and sees each run of that as a row. */
  Symbol mapLast(Shape shape, Symbol x, BiFunction<Pass, Value, Value> function) {
    int last = x.shape().last();
    int width = shape.width();
    return map(
        shape,
        x,
        (pass, value) -> {
          Value result = function.apply(pass, Movement.reshape(pass.tape(), value, last));
          return Movement.reshape(pass.tape(), result, width);
        });
  }

  Symbol literal(float value) {
    Shape shape = Shape.numbers(Level.FIXED, List.of(1));
    return append(shape, null, (algebra, operand) -> algebra.constant(value));
  }

  Symbol constant(List<Integer> dims, float[] values) {
    if (values.length == 1) {
      return literal(values[0]).as(dims);
    }
    int position = declarations.constant(values);
    return add(
        Shape.numbers(Level.FIXED, dims),
        (pass, none) -> Signal.numbers(pass.constant(position), null));
  }

  Symbol parameter(int position) {
    Program.Parameter parameter = declarations.parameters.get(position);
    int size = parameter.size();
    parameters.put(slots.size(), position);
    return add(
        Shape.numbers(Level.FIXED, parameter.shape()),
        (pass, none) ->
            Signal.numbers(Movement.reshape(pass.tape(), pass.parameter(position), size), null));
  }

  /** The position of the parameter that a symbol is, in its own shape, or -1. */
  int parameterOf(Symbol symbol) {
    boolean whole = slots.get(symbol.slot()).shape.dims().equals(symbol.shape().dims());
    return whole ? parameters.getOrDefault(symbol.slot(), -1) : -1;
  }

  /** One of the table's functions, of operands that broadcast to the first's shape. */
  Symbol apply(String function, Symbol... operands) {
    return apply(function, operands[0].shape().dims(), operands);
  }

  /** The same for operands that broadcast to these axes. */
  Symbol apply(String function, List<Integer> dims, Symbol... operands) {
    Level level = Level.FIXED;
    Symbol[] arguments = new Symbol[operands.length];
    for (int index = 0; index < operands.length; index++) {
      Symbol operand = operands[index];
      level = level.with(operand.shape().level());
      // A formula repeats a lone value itself.
      arguments[index] =
          operand.shape().width() == 1 ? operand : Axes.broadcast(this, operand, dims);
    }
    choices.set(slots.size(), function.equals("where"));
    Pointwise formula =
        (algebra, operand) -> {
          int[] terms = new int[arguments.length];
          for (int index = 0; index < terms.length; index++) {
            terms[index] = operand.applyAsInt(index, 0);
          }
          return algebra.apply(function, terms);
        };
    return append(Shape.numbers(level, dims), null, formula, arguments);
  }

  /** A run of flat columns. */
  Symbol columns(Symbol x, int start, int stop) {
    Shape shape = Shape.numbers(x.shape().level(), List.of(stop - start));
    return append(
        shape.withBackward(x.shape().backward().get(start, stop)),
        null,
        (algebra, operand) -> operand.applyAsInt(0, start),
        x);
  }

  /** The value with a copy for each row, if it is the same for all. */
  Symbol perRow(Symbol x) {
    return !x.shape().fixed()
        ? x
        : map(
            x.shape().withLevel(Level.VECTOR),
            x,
            (pass, value) -> Movement.gather(pass.tape(), value, new int[pass.rows()]));
  }

  /** A sequence with its rows one after another, which only attention and {@link #packed} read. */
  Symbol byRow(Symbol x) {
    Body body = (pass, in) -> in.get(0).byRow(pass.tape());
    return twins.computeIfAbsent(x.slot(), slot -> add(x.shape(), body, x)).as(x.shape());
  }

  /** The reverse of {@link #byRow}. */
  Symbol packed(Symbol byRow) {
    Symbol packed = add(byRow.shape(), (pass, in) -> in.get(0).packed(pass.tape()), byRow);
    twins.put(packed.slot(), byRow);
    return packed;
  }

  /** Some slots and all that leads to them. What leads only to one of the limits is left out. */
  BitSet before(BitSet ends, BitSet limits) {
    BitSet before = (BitSet) ends.clone();
    for (int number = before.length() - 1;
        number >= 0;
        number = before.previousSetBit(number - 1)) {
      for (int argument : limits.get(number) ? new int[0] : slots.get(number).arguments) {
        before.set(argument);
      }
    }
    return before;
  }

  BitSet before(int... ends) {
    BitSet set = new BitSet();
    Arrays.stream(ends).forEach(set::set);
    return before(set, new BitSet());
  }

  /** Some slots and all that they lead to. Nothing enters the limits. */
  BitSet after(BitSet sources, BitSet limits) {
    BitSet reached = (BitSet) sources.clone();
    for (int number = 0; number < slots.size(); number++) {
      for (int argument : slots.get(number).arguments) {
        reached.set(number, reached.get(number) || reached.get(argument) && !limits.get(number));
      }
    }
    return reached;
  }

  /**
   * The choices and all that leads to them: the slots whose NaN a where may pass over. Their
   * gradient is then 0, and {@link Tape#guard} keeps it 0 when it is multiplied by those values.
   */
  BitSet beforeChoices() {
    return before(choices, new BitSet());
  }

  /** Takes on what a step's own graph needs of the operation that runs it. */
  void inherit(Symbol operation, Dataflow step) {
    choices.set(operation.slot(), !step.choices.isEmpty());
    varies |= step.varies;
    drops |= step.drops;
  }

  private Symbol append(Shape shape, Body body, Pointwise pointwise, Symbol... arguments) {
    int[] numbers = new int[arguments.length];
    for (int index = 0; index < numbers.length; index++) {
      numbers[index] = arguments[index].slot();
    }
    slots.add(new Slot(layer, shape, body, pointwise, numbers));
    return new Symbol(slots.size() - 1, shape);
  }
}
