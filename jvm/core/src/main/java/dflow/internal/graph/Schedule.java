package dflow.internal.graph;

import dflow.internal.graph.Dataflow.Slot;
import dflow.internal.tape.Algebra;
import dflow.internal.tape.Fused;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;

/**
 * The order of some slots' work. Pointwise operations wait until another needs their result, and
 * then run together as one formula.
 */
final class Schedule {
  /**
   * At this many operations, a waiting slot is computed. That bounds a formula's size, and the
   * recursion that builds it.
   */
  private static final int MOST_WAITING = 100;

  /** Fills some slots from others. If it is a formula, that reads {@code from}, in order. */
  record Operation(int slot, BiConsumer<Pass, Signal[]> work, Fused formula, int[] from) {}

  final List<Operation> operations = new ArrayList<>();

  /** The slots that it reads, and that must be filled before it runs. */
  final BitSet needs = new BitSet();

  private final List<Slot> slots;
  private final int[] results;
  private final boolean sameRows;

  /**
   * For each slot, how many waiting operations it takes, counting each use; 0 once it is filled.
   */
  private final int[] waiting;

  /**
   * Schedules the members, so that the results end up filled.
   *
   * @param sameRows whether all vectors have the same rows, so that one formula may fill several
   */
  Schedule(Dataflow graph, BitSet members, int[] results, boolean sameRows) {
    slots = graph.slots;
    this.results = results;
    this.sameRows = sameRows;
    waiting = new int[slots.size()];
    for (int number = members.nextSetBit(0); number >= 0; number = members.nextSetBit(number + 1)) {
      Slot slot = slots.get(number);
      if (slot.pointwise() != null) {
        postpone(number, slot);
      } else if (slot.body() != null) {
        fill(slot.arguments());
        operations.add(operation(number, slot));
      }
    }
    fill(results);
    needs.andNot(members);
  }

  void run(Pass pass, Signal[] signals) {
    for (Operation operation : operations) {
      operation.work.accept(pass, signals);
    }
  }

  private void postpone(int number, Slot slot) {
    waiting[number] = 1;
    for (int argument : slot.arguments()) {
      Slot operand = slots.get(argument);
      // What would be repeated is computed once, before.
      boolean repeated =
          operand.shape().level() != slot.shape().level()
              || operand.shape().width() < slot.shape().width();
      if (repeated && !operand.isLiteral()) {
        fill(argument);
      }
      waiting[number] += waiting[argument];
    }
    if (waiting[number] >= MOST_WAITING) {
      fill(number);
    }
  }

  /** Computes the slots that are waiting, each with any waiting results of the same width. */
  private void fill(int... wanted) {
    for (int slot : wanted) {
      needs.set(slot);
      if (waiting[slot] > 0) {
        Set<Integer> together = new LinkedHashSet<>(List.of(slot));
        int size = waiting[slot];
        for (int[] group : sameRows ? new int[][] {wanted, results} : new int[0][]) {
          for (int other : group) {
            boolean fits = widthOf(other) == widthOf(slot) && size < MOST_WAITING;
            boolean vectors = !isSequence(slot) && !isSequence(other);
            if (waiting[other] > 0 && fits && vectors && together.add(other)) {
              size += waiting[other];
            }
          }
        }
        operations.add(new Fusion(slot).operation(together));
        for (int other : together) {
          waiting[other] = 0;
        }
      }
    }
  }

  private boolean isSequence(int slot) {
    return slots.get(slot).shape().sequence();
  }

  private int widthOf(int slot) {
    return slots.get(slot).shape().width();
  }

  private static Operation operation(int number, Slot slot) {
    return new Operation(
        number,
        (pass, signals) -> {
          List<Signal> arguments = new ArrayList<>(slot.arguments().length);
          for (int argument : slot.arguments()) {
            arguments.add(signals[argument]);
          }
          signals[number] = slot.body().apply(pass, arguments);
        },
        null,
        null);
  }

  /** One formula in the making. */
  private final class Fusion {
    private final int last;
    private final int width;
    private final Algebra algebra;
    private final Map<List<Integer>, Integer> terms = new HashMap<>();

    /** By a slot and a phase, its number. Blocks of one phase cannot partly overlap. */
    private final Map<List<Integer>, Integer> sources = new LinkedHashMap<>();

    /** The layer to blame if the sources' lengths differ. */
    private String join;

    Fusion(int last) {
      this.last = last;
      width = widthOf(last);
      algebra = new Algebra(width);
    }

    Operation operation(Set<Integer> filled) {
      int[] to = new int[filled.size()];
      List<Integer> outputs = new ArrayList<>();
      for (int slot : filled) {
        to[outputs.size()] = slot;
        outputs.add(term(slot, 0));
      }
      int[] from = new int[sources.size()];
      boolean[] fixed = new boolean[from.length];
      for (Map.Entry<List<Integer>, Integer> source : sources.entrySet()) {
        from[source.getValue()] = source.getKey().get(0);
        fixed[source.getValue()] = slots.get(source.getKey().get(0)).shape().fixed();
      }
      Fused formula = new Fused(algebra, outputs);
      return new Operation(last, work(formula, from, fixed, to, join), formula, from);
    }

    private int term(int number, int column) {
      Slot slot = slots.get(number);
      int start = widthOf(number) == 1 ? 0 : column;
      if (waiting[number] == 0 && !slot.isLiteral()) {
        List<Integer> source = List.of(number, start % width);
        sources.putIfAbsent(source, sources.size());
        needs.set(number);
        return algebra.read(sources.get(source), start);
      }
      List<Integer> key = List.of(number, start);
      if (!terms.containsKey(key)) {
        int[] arguments = slot.arguments();
        terms.put(
            key, slot.pointwise().term(algebra, (index, by) -> term(arguments[index], start + by)));
        join = join == null && joinsSequences(arguments) ? slot.layer() : join;
      }
      return terms.get(key);
    }

    private boolean joinsSequences(int[] arguments) {
      int sequences = 0;
      for (int argument : arguments) {
        sequences += isSequence(argument) ? 1 : 0;
      }
      return sequences > 1;
    }
  }

  private static BiConsumer<Pass, Signal[]> work(
      Fused fused, int[] from, boolean[] fixed, int[] to, String join) {
    return (pass, signals) -> {
      Packing packing = null;
      for (int slot : from) {
        packing = Joins.common(pass, join, packing, signals[slot]);
      }
      int rows = 1;
      Value[] values = new Value[from.length];
      for (int index = 0; index < from.length; index++) {
        Signal source = signals[from[index]];
        values[index] = fixed[index] ? source.value() : source.over(pass.tape(), packing);
        rows = fixed[index] ? rows : values[index].rows();
      }
      values = fused.apply(pass.tape(), rows, values);
      for (int index = 0; index < to.length; index++) {
        signals[to[index]] = Signal.numbers(values[index], packing);
      }
    };
  }
}
