package dflow.internal.graph;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * One step of a cell, as layers that read and fill numbered slots. The first slots hold the step's
 * input, each state entry, and each vector that is taken from outside.
 */
final class StepGraph {
  /** A layer, and the slots that it reads. The first slots have no layer. */
  record Slot(Shape shape, Layer layer, int[] arguments) {}

  final List<Slot> slots = new ArrayList<>();

  /** The slots that depend on the state. */
  final BitSet stateful = new BitSet();

  final int entries;
  final int outers;

  StepGraph(int inputWidth, List<Integer> stateWidths, List<Shape> outer) {
    entries = stateWidths.size();
    outers = outer.size();
    slots.add(new Slot(Shape.numbers(false, inputWidth), null, null));
    stateWidths.forEach(width -> slots.add(new Slot(Shape.numbers(false, width), null, null)));
    outer.forEach(shape -> slots.add(new Slot(shape, null, null)));
    stateful.set(1, 1 + entries);
  }

  /** Appends a layer, and returns its slot. */
  int add(Layer layer, int... arguments) {
    for (int argument : arguments) {
      if (stateful.get(argument)) {
        stateful.set(slots.size());
      }
    }
    slots.add(new Slot(layer.shape(), layer, arguments));
    return slots.size() - 1;
  }

  Shape shape(int slot) {
    return slots.get(slot).shape;
  }
}
