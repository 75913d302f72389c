package dflow.internal.engine;

import dflow.ShapeException;
import dflow.internal.backend.Formula;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import dflow.internal.graph.Crf;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shape;
import dflow.internal.graph.Signal;
import dflow.internal.table.Table;
import dflow.internal.tape.Algebra;
import dflow.internal.tape.Fused;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Rowwise;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.DoubleSupplier;

/**
 * The loss of one output, ready to run: one of the table's, cross entropy, a CRF's, or a user's
 * blueprint.
 */
public final class Cost {
  private static final Formula WEIGHING = weighing();

  private final int targetWidth;
  private final int weightWidth;

  /** How many adjacent scores each target has: classes, levels, or one. */
  private final int spread;

  // At most one of these is not null. The losses of classes have neither.
  private final Fused formula;
  private final Program function;

  /** A function's gradient, less the NaN of steps that have no weight. Otherwise null. */
  private final Formula sifting;

  private final float[] levels;
  private final boolean pools;
  private final boolean crf;

  private Cost(Shape output, int spread, Fused formula, float[] levels, boolean crf) {
    this.crf = crf;
    targetWidth = weightWidth = output.width() / spread;
    this.spread = spread;
    this.formula = formula;
    this.levels = levels;
    function = null;
    sifting = null;
    pools = false;
  }

  private Cost(Program function, Shape output, int targetWidth) {
    this.targetWidth = targetWidth;
    weightWidth = function.outputs().get(0).shape().width();
    this.function = function;
    sifting = Algebra.formula(output.width(), "(where (multiply (isnan x) (equal y 0)) 0 x)");
    pools = output.sequence() && !function.outputs().get(0).shape().sequence();
    crf = false;
    spread = 1;
    formula = null;
    levels = null;
  }

  /** A named loss, whose levels, if it has any, divide the output's last axis. */
  public static Cost named(String kind, float[] levels, Shape output) {
    if (kind.equals("cross_entropy") || kind.equals("crf")) {
      return new Cost(output, output.last(), null, null, kind.equals("crf"));
    }
    int spread = Math.max(1, levels.length);
    String each = Table.part("losses").get(kind).getAsString();
    String expression = spread == 1 ? each : "(divide " + each + " " + spread + ")";
    return new Cost(output, spread, Fused.of(spread, expression), levels, false);
  }

  /** A blueprint with the inputs "prediction" and "target", as the loss of an output. */
  public static Cost of(String blueprint, Shape output) {
    Program function = Program.parse(blueprint);
    Map<String, Shape> inputs = new HashMap<>();
    function.inputs().forEach(input -> inputs.put(input.name(), input.shape()));
    Shape prediction = inputs.remove("prediction");
    Shape target = inputs.remove("target");
    if (prediction == null
        || !inputs.isEmpty()
        || function.outputs().size() > 1
        || !function.parameters().isEmpty()) {
      throw new ShapeException(
          "A loss has the inputs 'prediction' and 'target', one output and no parameters.");
    }
    Shape result = function.outputs().get(0).shape();
    target = target == null ? result.withLevel(output.level()) : target;
    if (!prediction.dims().equals(output.dims())
        || prediction.ids()
        || target.ids()
        || prediction.sequence() != output.sequence()
        || target.sequence() != output.sequence()) {
      throw new ShapeException(
          "The loss was made for a prediction of %s, but the output is %s.",
          describe(prediction), describe(output));
    }
    if (result.sequence() && !output.sequence()
        || result.width() != 1 && result.width() != target.width()) {
      throw new ShapeException(
          "A loss gives a number for each target value, or one for each row or step, but this one"
              + " gives %s for a target of %s.",
          describe(result), describe(target));
    }
    return new Cost(function, output, target.width());
  }

  private static String describe(Shape shape) {
    return "[batch, " + (shape.sequence() ? "time, " : "") + shape.dims().toString().substring(1);
  }

  /** The values in the target of one step, or of one row of a vector. */
  public int targetWidth() {
    return targetWidth;
  }

  /** The loss's results there, each of which has a weight: as many, or one. */
  public int weightWidth() {
    return weightWidth;
  }

  /** Whether it gives one result for a whole sequence, which then counts at each of its steps. */
  public boolean pools() {
    return pools;
  }

  boolean isCrf() {
    return crf;
  }

  boolean chooses() {
    return function != null && function.chooses();
  }

  /** Whether it looks at the target's values. */
  boolean readsTarget() {
    return function == null || function.inputs().size() > 1;
  }

  /**
   * Gives an output the gradient of its loss times a scale, and returns the sum of weight times
   * loss.
   *
   * @param weights null for ones
   */
  DoubleSupplier score(Pass pass, int position, Value target, Tensor weights, float scale) {
    Tape tape = pass.tape();
    Signal output = pass.output(position);
    if (crf) {
      Value each = weights == null ? Movement.ones(tape, target.rows()) : tape.leaf(weights, false);
      Crf.Costs costs = pass.program().outputs().get(position).crf().costs(pass, target, each);
      return weigh(tape, costs.losses(), costs.weights().tensor(), scale);
    } else if (function != null) {
      Map<String, Signal> inputs = new HashMap<>();
      Value prediction = weights == null ? output.value() : sifted(tape, output.value(), weights);
      inputs.put("prediction", Signal.numbers(prediction, output.packing()));
      inputs.put("target", Signal.numbers(target, output.packing()));
      Signal result = pass.call(function, inputs);
      if (result.packing() != null
          && !Arrays.equals(result.packing().lengths(), output.packing().lengths())) {
        throw new ShapeException("A loss must keep the lengths of its sequences.");
      }
      Value costs = Movement.reshape(tape, result.over(tape, output.packing()), 1);
      return weigh(tape, costs, weights == null ? null : weights.reshape(1), scale);
    }
    Value scores = Movement.reshape(tape, output.value(), spread);
    Value targets = Movement.reshape(tape, target, 1);
    Tensor column = weights == null ? null : weights.reshape(1);
    if (formula == null) {
      Value logarithms = Rowwise.softmax(tape, true, scores);
      Tensor gradient = tape.workspace().arena().like(logarithms.tensor());
      DoubleSupplier sum =
          tape.workspace()
              .kernels()
              .pickClasses(logarithms.tensor(), targets.tensor(), column, scale, gradient);
      tape.contribute(logarithms, gradient);
      return sum;
    }
    Value[] operands =
        levels.length == 0
            ? new Value[] {scores, targets}
            : new Value[] {scores, targets, Movement.constant(tape, spread, levels)};
    Value costs = formula.apply(tape, scores.rows(), operands)[0];
    if (spread == 1 && weights == null) {
      // The formula's gradient rule repeats a lone value itself.
      tape.contribute(costs, Movement.constant(tape, 1, scale).tensor());
      return tape.workspace().kernels().total(List.of(costs.tensor()), false);
    }
    return weigh(tape, spread == 1 ? costs : Rowwise.sum(spread).apply(tape, costs), column, scale);
  }

  /**
   * The prediction as a function sees it. Where a cost has no weight and is not finite, a softmax
   * or a product would turn its gradient of 0 into NaN, which must not reach the network.
   */
  private Value sifted(Tape tape, Value prediction, Tensor weights) {
    return tape.record(
        prediction.tensor(),
        prediction.tracked(),
        gradient -> {
          Kernels kernels = tape.workspace().kernels();
          Tensor heaviest = tape.workspace().arena().allocate(weights.rows(), 1);
          kernels.reduce(true, weights, heaviest);
          Tensor[] sources = {gradient, heaviest};
          tape.derive(prediction, into -> kernels.evaluate(sifting, sources, new Tensor[] {into}));
        });
  }

  /** Sums a column of costs. A weight of 0 removes its cost, even one that is not finite. */
  private static DoubleSupplier weigh(Tape tape, Value costs, Tensor weights, float scale) {
    Workspace workspace = tape.workspace();
    Tensor factors = Movement.constant(tape, 1, 1, scale).tensor();
    Tensor[] sources = {
      costs.tensor(), weights == null ? factors.slice(0, 1) : weights, factors.slice(1, 1)
    };
    Tensor[] results = {workspace.arena().like(sources[0]), workspace.arena().like(sources[0])};
    workspace.kernels().evaluate(WEIGHING, sources, results);
    tape.contribute(costs, results[1]);
    return workspace.kernels().total(List.of(results[0]), false);
  }

  private static Formula weighing() {
    Algebra algebra = new Algebra(1);
    return algebra.writing(algebra.of("(chain y x)"), algebra.of("(multiply y z)"));
  }
}
