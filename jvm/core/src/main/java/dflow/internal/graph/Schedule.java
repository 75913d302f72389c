package dflow.internal.graph;

import dflow.internal.graph.StepGraph.Slot;
import dflow.internal.tape.Algebra;
import dflow.internal.tape.Fused;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The order of a step's work. Layers that do not depend on the state are lifted out of the loop.
 * Pointwise layers wait until another needs their result, and then run together as one formula.
 */
final class Schedule {
  /** The longest chain of layers in one formula, which bounds the recursion that builds it. */
  private static final int DEEPEST = 64;

  /** Fills some slots from others. */
  interface Operation {
    void run(Pass pass, Signal[] slots);
  }

  final List<Operation> lifted = new ArrayList<>();
  final List<Operation> looped = new ArrayList<>();

  /** The slots that are filled before the loop and read inside it. */
  final BitSet imported = new BitSet();

  /** How many values the lifted layers make for each token. */
  long liftedWidth;

  private final StepGraph graph;
  private final int[] results;

  /** For each slot, the length of the chain of waiting layers that it ends; 0 once it is filled. */
  private final int[] depths;

  Schedule(StepGraph graph, int[] results) {
    this.graph = graph;
    this.results = results;
    depths = new int[graph.slots.size()];
    BitSet inLoop = inLoop();
    for (int number = 0; number < depths.length; number++) {
      Slot slot = graph.slots.get(number);
      if (slot.layer() != null && inLoop.get(number)) {
        loop(number, slot);
      } else if (slot.layer() != null) {
        lifted.add(operation(number, slot));
        liftedWidth += slot.shape().width();
      }
    }
    fill(results);
    imported.andNot(inLoop);
  }

  /** What depends on the state, and cuts of columns that only the loop reads: those are free. */
  private BitSet inLoop() {
    BitSet inLoop = (BitSet) graph.stateful.clone();
    BitSet readOutside = new BitSet();
    for (int number = depths.length - 1; number >= 0; number--) {
      Slot slot = graph.slots.get(number);
      if (slot.layer() == null || inLoop.get(number)) {
        continue;
      }
      if (!readOutside.get(number) && cutsColumns(slot)) {
        inLoop.set(number);
      } else {
        Arrays.stream(slot.arguments()).forEach(readOutside::set);
      }
    }
    return inLoop;
  }

  private boolean cutsColumns(Slot slot) {
    return slot.layer().pointwise() != null
        && slot.shape().width() < graph.shape(slot.arguments()[0]).width();
  }

  private void loop(int number, Slot slot) {
    if (slot.layer().pointwise() == null) {
      fill(slot.arguments());
      looped.add(operation(number, slot));
      return;
    }
    for (int argument : slot.arguments()) {
      depths[number] = Math.max(depths[number], depths[argument] + 1);
    }
    if (depths[number] == DEEPEST) {
      fill(number);
    }
  }

  /** Computes the slots that are waiting, each with any waiting results of the same width. */
  private void fill(int... wanted) {
    for (int slot : wanted) {
      imported.set(slot);
      if (depths[slot] > 0) {
        List<Integer> together = new ArrayList<>();
        for (int[] group : new int[][] {wanted, results}) {
          for (int other : group) {
            boolean fits = graph.shape(other).width() == graph.shape(slot).width();
            if (fits && depths[other] > 0 && !together.contains(other)) {
              together.add(other);
            }
          }
        }
        looped.add(new Fusion(graph.shape(slot).width()).operation(together));
        together.forEach(other -> depths[other] = 0);
      }
    }
  }

  private static Operation operation(int number, Slot slot) {
    return (pass, slots) -> {
      List<Signal> arguments = new ArrayList<>(slot.arguments().length);
      for (int argument : slot.arguments()) {
        arguments.add(slots[argument]);
      }
      slots[number] = slot.layer().body().apply(pass, arguments);
    };
  }

  /** One formula in the making. */
  private final class Fusion {
    private final int width;
    private final Algebra algebra;
    private final Map<List<Integer>, Integer> terms = new HashMap<>();

    /** Each is a slot and a phase. Blocks of one phase cannot partly overlap. */
    private final List<List<Integer>> sources = new ArrayList<>();

    Fusion(int width) {
      this.width = width;
      algebra = new Algebra(width);
    }

    Operation operation(List<Integer> filled) {
      List<Integer> outputs = new ArrayList<>();
      filled.forEach(slot -> outputs.add(term(slot, 0)));
      Fused fused = new Fused(algebra, sources.size(), outputs);
      int[] from = sources.stream().mapToInt(source -> source.get(0)).toArray();
      int[] to = filled.stream().mapToInt(Integer::intValue).toArray();
      return (pass, slots) -> {
        Value[] values = new Value[from.length];
        for (int index = 0; index < from.length; index++) {
          values[index] = slots[from[index]].value();
        }
        values = fused.apply(pass.tape(), values);
        for (int index = 0; index < to.length; index++) {
          slots[to[index]] = Signal.numbers(values[index], null);
        }
      };
    }

    private int term(int number, int column) {
      if (depths[number] == 0) {
        List<Integer> source = List.of(number, column % width);
        if (!sources.contains(source)) {
          sources.add(source);
          imported.set(number);
        }
        return algebra.read(sources.indexOf(source), column);
      }
      List<Integer> key = List.of(number, column);
      if (!terms.containsKey(key)) {
        Slot slot = graph.slots.get(number);
        Layer.Pointwise layer = slot.layer().pointwise();
        terms.put(
            key, layer.term(algebra, (index, by) -> term(slot.arguments()[index], column + by)));
      }
      return terms.get(key);
    }
  }
}
