package dflow.internal.graph;

import dflow.internal.graph.Shape.Level;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Recurrence.Flow;
import dflow.internal.tape.Rowwise;
import dflow.internal.tape.Value;
import java.util.BitSet;
import java.util.List;
import java.util.function.BiFunction;

/**
 * A linear-chain conditional random field, spelled in primitives. It has three results, and a pass
 * computes only those that it wants: the marginals, the best path and the loss.
 *
 * <p>All is in logarithms. A step's <i>prior</i> is, for each tag, the total score of all the ways
 * to reach it. Each step subtracts its largest score, so that long rows lose no precision.
 */
public final class Crf {
  /** The loss of each row, and its weight. */
  public record Costs(Value losses, Value weights) {}

  private final Dataflow graph;
  private final int tags;

  /** By {@code from × tags + to}, where the start of a row is the last {@code from}. */
  private final BitSet forbidden = new BitSet();

  private final Symbol scores;
  private final Symbol transitions;
  private final Symbol start;
  private final Symbol end;
  private final Symbol marginals;
  private final Symbol path;
  private final Symbol targets;
  private final Symbol weights;
  private final int[] costs;
  private final Schedule scoring;

  private Crf(Node node, Symbol x, Dataflow graph) {
    this.graph = graph;
    int own = graph.slots.size();
    tags = x.shape().width();
    scores = x.as(Shape.numbers(Level.SEQUENCE, List.of(tags)));
    if (node.has("forbidden")) {
      node.counts("forbidden").forEach(forbidden::set);
    }
    transitions = constrained(parameter(node, "transitions", tags, tags), 0);
    start = constrained(parameter(node, "start", tags), tags * tags);
    end = parameter(node, "end", tags);

    Symbol ahead = add(priors(false, scores, start, transitions), scores);
    marginals = StepLayers.activation("log_softmax", 0, add(ahead, following(false)), graph);
    path = sweep(Crf::choose, true, add(scores, following(true)), start, transitions);

    Shape column = Shape.numbers(Level.SEQUENCE, List.of(1));
    targets = graph.source(column);
    weights = graph.source(column);
    costs = new int[] {loss(ahead).slot(), pool("max", weights).slot()};
    BitSet members = graph.before(costs);
    members.clear(0, own);
    scoring = new Schedule(graph, members, costs, false);
  }

  static Symbol lower(Node node, Symbol scores, Dataflow graph) {
    Crf crf = new Crf(node, scores, graph);
    graph.crfs.put(node.name(), crf);
    return crf.marginals;
  }

  /** Whether one tag may follow another, or with {@code from} of -1, start a row. */
  public boolean allows(int from, int to) {
    return !forbidden.get((from < 0 ? tags : from) * tags + to);
  }

  int slot(Tracking.Reading reading) {
    return switch (reading) {
      case VALUES -> marginals.slot();
      case SCORES -> scores.slot();
      case PATH -> path.slot();
    };
  }

  /**
   * The negative log-likelihood of a tag for each step, in a pass that has the scores. A step of
   * weight 0 may have any tag, and a row weighs as much as its heaviest step.
   */
  public Costs costs(Pass pass, Value given, Value weighed) {
    Signal[] signals = pass.signals.clone();
    Packing packing = signals[scores.slot()].packing();
    signals[targets.slot()] = Signal.numbers(given, packing);
    signals[weights.slot()] = Signal.numbers(weighed, packing);
    scoring.run(pass, signals);
    return new Costs(signals[costs[0]].value(), signals[costs[1]].value());
  }

  /** The log of the total over all paths, less that over the paths that have the targets. */
  private Symbol loss(Symbol all) {
    float[] ids = new float[tags];
    for (int tag = 0; tag < tags; tag++) {
      ids[tag] = tag;
    }
    List<Integer> dims = List.of(tags);
    Symbol right = graph.apply("equal", dims, targets, graph.constant(dims, ids));
    Symbol open = graph.apply("equal", weights, graph.literal(0));
    Symbol kept = add(scores, graph.apply("log", graph.apply("maximum", right, open)));
    Symbol some = add(priors(false, kept, start, transitions), kept);
    Symbol[] tops = {top(graph, all), top(graph, some)};
    Symbol along = pool("sum", graph.apply("subtract", tops));
    return add(along, graph.apply("subtract", ending(all, tops[0]), ending(some, tops[1])));
  }

  /** What a row's last step and its end add to the sum of the largest scores. */
  private Symbol ending(Symbol totals, Symbol top) {
    return product(graph, false, pool("last", graph.apply("subtract", totals, top)), end, 1);
  }

  /** For each step and tag, the score of all that comes after. */
  private Symbol following(boolean maximum) {
    Symbol back = Axes.transpose(graph, transitions, List.of(1, 0));
    Symbol reversed = TimeLayers.reverse(scores, scores.shape(), graph);
    return TimeLayers.reverse(priors(maximum, reversed, end, back), scores.shape(), graph);
  }

  private Symbol priors(boolean maximum, Symbol steps, Symbol first, Symbol matrix) {
    return sweep(null, maximum, steps, first, matrix);
  }

  /**
   * A loop that carries the prior, and gives that.
   *
   * @param choice if not null, what goes on from a step's totals, which the loop then gives instead
   */
  private Symbol sweep(
      BiFunction<Dataflow, Symbol, Symbol> choice,
      boolean maximum,
      Symbol steps,
      Symbol first,
      Symbol matrix) {
    Dataflow step = new Dataflow(graph.declarations);
    Shape vector = Shape.numbers(Level.VECTOR, List.of(tags));
    Symbol x = step.source(vector);
    Symbol prior = step.source(vector);
    Symbol onward = step.source(matrix.shape());
    Symbol totals = step.apply("add", prior, x);
    Symbol kept = step.apply("subtract", totals, top(step, totals));
    kept = choice == null ? kept : choice.apply(step, kept);
    Symbol next = product(step, maximum, kept, onward, tags);
    Stepper stepper = new Stepper(step, 1, choice == null ? prior : kept, next);
    Dataflow.Body body =
        (pass, in) -> {
          Packing packing = in.get(0).packing();
          Value state = Movement.gather(pass.tape(), in.get(1).value(), new int[packing.rows()]);
          Flow flow = new Flow(in.get(0).value(), List.of(state));
          return in.get(0).with(stepper.sweep(pass, packing, flow, in).sequence());
        };
    return graph.add(scores.shape(), body, steps, first, matrix);
  }

  /** Of totals whose largest is 0, keeps the first such. The rest become minus infinity. */
  private static Symbol choose(Dataflow step, Symbol totals) {
    Symbol best = step.apply("equal", totals, step.literal(0));
    Symbol count = step.map(best.shape(), best, (pass, in) -> Rowwise.cumsum(pass.tape(), in));
    Symbol first = step.apply("multiply", best, step.apply("equal", count, step.literal(1)));
    return step.apply("add", totals, step.apply("log", first)); // This keeps any NaN.
  }

  /** Each step's largest value, as a constant: it cancels out, and so needs no gradient. */
  private static Symbol top(Dataflow graph, Symbol x) {
    var maximum = Rowwise.maximum(x.shape().width());
    return graph.map(
        x.shape().withLast(1),
        x,
        (pass, in) -> maximum.apply(pass.tape(), pass.tape().leaf(in.tensor(), false)));
  }

  private static Symbol product(
      Dataflow graph, boolean maximum, Symbol x, Symbol matrix, int width) {
    Dataflow.Body body =
        (pass, in) -> {
          Value right = Movement.reshape(pass.tape(), in.get(1).value(), width);
          return in.get(0)
              .with(Calculation.logMatmul(pass.tape(), maximum, in.get(0).value(), right));
        };
    return graph.add(x.shape().withLast(width), body, x, matrix);
  }

  private Symbol parameter(Node node, String suffix, Integer... dims) {
    return graph.parameter(graph.declarations.parameter(node, suffix, List.of(dims)));
  }

  /** A parameter with minus infinity where it is forbidden. */
  private Symbol constrained(Symbol parameter, int offset) {
    if (forbidden.isEmpty()) {
      return parameter;
    }
    float[] penalties = new float[parameter.shape().width()];
    forbidden.get(offset, offset + penalties.length).stream()
        .forEach(at -> penalties[at] = Float.NEGATIVE_INFINITY);
    return add(parameter, graph.constant(parameter.shape().dims(), penalties));
  }

  private Symbol add(Symbol x, Symbol y) {
    return graph.apply("add", x, y);
  }

  private Symbol pool(String kind, Symbol x) {
    return TimeLayers.pool(kind, x, Shape.numbers(Level.VECTOR, x.shape().dims()), graph);
  }
}
