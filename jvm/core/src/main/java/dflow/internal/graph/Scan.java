package dflow.internal.graph;

import com.google.gson.JsonElement;
import dflow.internal.tape.Loop;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Recurrence.Flow;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * A user's own cell, for one direction. The nodes of its step that do not depend on the state run
 * once, over all tokens. The others run in a loop, on each step's live rows.
 *
 * <p>Values lie in slots: the step's input, each state entry, each vector taken from outside, and
 * then each node.
 */
final class Scan implements Stack.Sweeper {
  private record Operation(int slot, Layer.Body body, List<Integer> arguments) {}

  private final List<Shape> shapes = new ArrayList<>();
  private final BitSet stateful = new BitSet();
  private final List<Operation> lifted = new ArrayList<>();
  private final List<Operation> looped = new ArrayList<>();

  /** The slots of the output, then of each entry of the next state. */
  private final List<Integer> results = new ArrayList<>();

  /** The slots that are filled before the loop and read inside it. */
  private final BitSet imported = new BitSet();

  private final int entries;
  private final int firstOuter;

  private Scan(
      Node scan,
      String suffix,
      List<Shape> inputs,
      Map<String, Integer> state,
      Declarations declarations) {
    entries = state.size();
    firstOuter = scan.get("initial").getAsBoolean() ? 2 : 1;
    Map<String, Integer> slots = new HashMap<>();
    slots.put("x", add(Shape.numbers(false, inputs.get(0).width())));
    state.forEach((key, width) -> slots.put("state." + key, add(Shape.numbers(false, width))));
    stateful.set(1, shapes.size());
    for (int index = firstOuter; index < inputs.size(); index++) {
      scan.require(!inputs.get(index).sequence(), "takes a sequence from outside its step");
      slots.put("outer." + (index - firstOuter), add(inputs.get(index)));
    }
    for (JsonElement json : scan.get("step").getAsJsonObject().getAsJsonArray("nodes")) {
      Node node = Node.parse(json.getAsJsonObject());
      scan.require(slots.keySet().containsAll(node.inputs()), "reads a layer that is not there");
      List<Integer> arguments = node.inputs().stream().map(slots::get).toList();
      if (node.kind().equals("outputs")) {
        results.addAll(arguments);
      } else if (!arguments.isEmpty()) {
        slots.put(node.name(), addOperation(node.within(scan, suffix), arguments, declarations));
      }
    }
    scan.require(results.size() == 1 + entries, "has a step with other results than its state");
    for (int entry = 1; entry <= entries; entry++) {
      int width = shapes.get(results.get(entry)).width();
      scan.require(width == shapes.get(entry).width(), "changes the width of its state");
    }
    results.forEach(imported::set);
    imported.andNot(stateful);
  }

  static Layer lower(Node node, List<Shape> inputs, Declarations declarations) {
    node.require(inputs.get(0).sequence(), "needs a sequence");
    Direction direction = node.choice("direction", Direction.class);
    Map<String, Integer> state = new TreeMap<>();
    node.get("state")
        .getAsJsonObject()
        .asMap()
        .forEach((key, width) -> state.put(key, width.getAsInt()));
    String encoder = node.get("initial").getAsBoolean() ? node.inputs().get(1) : null;
    List<Stack.Entry> entries = new ArrayList<>();
    state.forEach(
        (key, width) ->
            entries.add(declarations.entry(node, key, direction.reversed.size(), width, encoder)));
    List<Scan> scans =
        direction.suffixes().stream()
            .map(suffix -> new Scan(node, suffix, inputs, state, declarations))
            .toList();
    Stack stack = new Stack(node.name(), direction, 0f, List.copyOf(scans), entries);
    return new Layer(direction.shape(scans.get(0).outputWidth()), stack);
  }

  private int add(Shape shape) {
    shapes.add(shape);
    return shapes.size() - 1;
  }

  private int addOperation(Node node, List<Integer> arguments, Declarations declarations) {
    Layer layer = Lowering.lower(node, arguments.stream().map(shapes::get).toList(), declarations);
    node.require(!layer.shape().sequence(), "makes a sequence inside a step");
    Operation operation = new Operation(add(layer.shape()), layer.body(), arguments);
    if (arguments.stream().anyMatch(stateful::get)) {
      stateful.set(operation.slot);
      arguments.forEach(imported::set);
      looped.add(operation);
    } else {
      lifted.add(operation);
    }
    return operation.slot;
  }

  private int outputWidth() {
    return shapes.get(results.get(0)).width();
  }

  @Override
  public Flow sweep(Pass pass, Packing packing, Flow in, List<Signal> arguments) {
    Tape tape = pass.tape();
    Signal[] whole = new Signal[shapes.size()];
    whole[0] = Signal.numbers(in.sequence(), packing);
    for (int index = firstOuter; index < arguments.size(); index++) {
      whole[1 + entries + index - firstOuter] = arguments.get(index);
    }
    run(pass, lifted, whole);
    int[] imports = imported.stream().toArray();
    for (int slot : imports) {
      if (whole[slot].packing() == null) {
        whole[slot] =
            whole[slot].with(Movement.permute(tape, whole[slot].value(), packing.sorting()));
      }
    }
    Signal[] now = new Signal[shapes.size()];
    Loop.Step step =
        (time, start, rows, state) -> {
          for (int slot : imports) {
            int from = whole[slot].packing() == null ? 0 : start;
            now[slot] = Signal.numbers(Movement.rows(tape, whole[slot].value(), from, rows), null);
          }
          for (int entry = 0; entry < entries; entry++) {
            now[1 + entry] = Signal.numbers(state.get(entry), null);
          }
          pass.atStep(packing, time, rows, () -> run(pass, looped, now));
          List<Value> next = new ArrayList<>();
          for (int slot : results) {
            next.add(now[slot].value());
          }
          return new Flow(next.get(0), next.subList(1, next.size()));
        };
    return Loop.run(tape, packing, outputWidth(), in.state(), step);
  }

  private static void run(Pass pass, List<Operation> operations, Signal[] slots) {
    for (Operation operation : operations) {
      List<Signal> arguments = new ArrayList<>(operation.arguments.size());
      for (int slot : operation.arguments) {
        arguments.add(slots[slot]);
      }
      slots[operation.slot] = operation.body.apply(pass, arguments);
    }
  }
}
