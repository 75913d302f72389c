package dflow.internal.graph;

import dflow.internal.backend.Heads;
import dflow.internal.backend.Heads.Span;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Signal.Extents;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntUnaryOperator;

/** Attention within each row. Each position of the leading axes has heads of its own. */
final class Attention {
  private final String name;
  private final int heads;
  private final boolean causal;
  private final int window;

  /** With a window, the earlier keys and values, and 1 for each that has come. */
  private final List<History> histories = new ArrayList<>();

  private Attention(Node node, Shape shape) {
    name = node.name();
    heads = node.count("heads") * shape.leading();
    causal = node.flag("causal");
    window = node.has("window") ? node.count("window") : Heads.UNBOUNDED;
  }

  static Symbol lower(Node node, List<Symbol> inputs, Shape shape, Dataflow graph) {
    Attention attention = new Attention(node, shape);
    Symbol query = graph.perRow(inputs.get(0));
    Symbol keys = inputs.get(1);
    Symbol values = inputs.get(2);
    if (!node.has("window")) {
      return graph.add(shape, attention::whole, query, graph.byRow(keys), graph.byRow(values));
    }
    int reach = attention.window - 1;
    int[] widths = {keys.shape().width(), values.shape().width(), 1};
    for (String key : reach == 0 ? List.<String>of() : List.of("keys", "values", "present")) {
      int width = widths[attention.histories.size()];
      attention.histories.add(History.declare(node, key, reach, width, graph.declarations));
    }
    return graph.add(shape, attention::windowed, query, keys, values);
  }

  private Signal whole(Pass pass, List<Signal> in) {
    int[] fresh = in.get(1).extents().lengths();
    Joins.requireEqual(pass, name, fresh, in.get(2).extents().lengths());
    Signal keys = causal ? cached(pass, name + ".keys", in.get(1)) : in.get(1);
    Signal values = causal ? cached(pass, name + ".values", in.get(2)) : in.get(2);
    // In a scan, one may come from outside the step, with rows that are no longer live.
    if (keys.value().rows() != values.value().rows()
        || !Arrays.equals(keys.extents().starts(), values.extents().starts())) {
      keys = keys.packed(pass.tape()).byRow(pass.tape());
      values = values.packed(pass.tape()).byRow(pass.tape());
    }
    int[] all = keys.extents().lengths();
    IntUnaryOperator lead = row -> all[row] - (causal ? fresh[row] : 0);
    return attend(pass.tape(), in.get(0), keys, values.value(), null, lead);
  }

  /** A sequence, after the steps that earlier passes of a decoding had. */
  private static Signal cached(Pass pass, String key, Signal fresh) {
    Signal past = pass.states.caches.get(key);
    Signal all = fresh;
    if (past != null) {
      Extents before = past.extents();
      Extents own = fresh.extents();
      int[] lengths = new int[own.lengths().length];
      Arrays.setAll(lengths, row -> before.lengths()[row] + own.lengths()[row]);
      Extents extents = Extents.of(lengths);
      int[] index =
          extents.map(
              (row, step) ->
                  step < before.lengths()[row]
                      ? before.starts()[row] + step
                      : past.value().rows() + own.starts()[row] + step - before.lengths()[row]);
      Value both = Movement.stack(pass.tape(), List.of(past.value(), fresh.value()));
      all = Signal.byRow(Movement.gather(pass.tape(), both, index), extents);
    }
    if (!pass.inStep()) {
      pass.states.caches.put(key, all);
    }
    return all;
  }

  private Signal windowed(Pass pass, List<Signal> in) {
    Tape tape = pass.tape();
    Packing packing = in.get(0).packing();
    in.forEach(each -> Joins.common(pass, name, packing, each));
    if (histories.isEmpty()) {
      Value values = in.get(2).byRow(tape).value();
      return attend(tape, in.get(0), in.get(1).byRow(tape), values, null, row -> 0);
    }
    int reach = window - 1;
    Extents extents =
        Extents.of(Arrays.stream(packing.lengths()).map(length -> length + reach).toArray());
    int[] index = extents.map((row, step) -> histories.get(0).position(packing, row, step - reach));
    Value[] parts = {in.get(1).value(), in.get(2).value(), Movement.ones(tape, packing.tokens())};
    for (int at = 0; at < parts.length; at++) {
      parts[at] = Movement.gather(tape, histories.get(at).extend(pass, parts[at], packing), index);
    }
    Signal keys = Signal.byRow(parts[0], extents);
    return attend(tape, in.get(0), keys, parts[1], parts[2].tensor(), row -> reach);
  }

  private Signal attend(
      Tape tape, Signal query, Signal keys, Value values, Tensor present, IntUnaryOperator lead) {
    Packing packing = query.packing();
    Extents extents = keys.extents();
    List<Span> spans = new ArrayList<>();
    for (int row = 0, first = 0; row < extents.starts().length; row++) {
      int count = packing == null ? 1 : packing.lengths()[row];
      spans.add(
          new Span(
              first, count, extents.starts()[row], extents.lengths()[row], lead.applyAsInt(row)));
      first += count;
    }
    Value asked = packing == null ? query.value() : query.byRow(tape).value();
    Value result =
        Calculation.attend(tape, heads, window, spans, present, asked, keys.value(), values);
    return query.with(
        packing == null ? result : Movement.permute(tape, result, packing.fromRows()));
  }
}
