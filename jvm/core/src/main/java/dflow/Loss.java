package dflow;

import static dflow.internal.Arguments.given;

import dflow.Port.Items;
import dflow.internal.backend.Loss.Kind;
import dflow.internal.engine.Cost;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shape;
import java.io.Serializable;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;

/** What an output's errors cost: the mean over its targets. The entropies take raw scores. */
public final class Loss implements Serializable {
  private static final long serialVersionUID = 1L;

  /** Class ids reach the engine as floats, which hold whole numbers exactly up to here. */
  private static final int MAX_CLASSES = 1 << 24;

  /** Null for a loss that was written as a function. */
  private final Kind kind;

  private final float[] levels;

  /** The JSON of a loss that was written as a function, and otherwise null. */
  private final String blueprint;

  /** The weight in the total over several outputs. */
  final double share;

  private Loss(Kind kind, float[] levels, String blueprint, double share) {
    this.kind = kind;
    this.levels = levels;
    this.blueprint = blueprint;
    this.share = share;
  }

  private static Loss named(Kind kind, float... levels) {
    return new Loss(kind, levels, null, 1);
  }

  /** The squared error. */
  public static Loss mse() {
    return named(Kind.MSE);
  }

  /** The absolute error. */
  public static Loss mae() {
    return named(Kind.MAE);
  }

  /** Huber's loss, with a delta of 1. */
  public static Loss huber() {
    return named(Kind.HUBER);
  }

  /**
   * For targets that are class ids or label names: categories, or tokens for a sequence. An output
   * with several axes takes vectors, with one id for each position of all but the last axis.
   */
  public static Loss crossEntropy() {
    return named(Kind.CROSS_ENTROPY);
  }

  /**
   * For an output that ends in a CRF: the negative log-likelihood of each row's tags, summed over
   * the rows and divided by the number of steps. The targets are tokens: ids or label names.
   */
  public static Loss crf() {
    return named(Kind.CRF);
  }

  /** For targets from 0 to 1, one for each column. */
  public static Loss binaryCrossEntropy() {
    return named(Kind.BINARY_CROSS_ENTROPY);
  }

  /** The pinball loss. The output has adjacent columns for each target, one for each level. */
  public static Loss quantile(float... levels) {
    if (given("levels", levels).length == 0
        || !IntStream.range(0, levels.length).allMatch(at -> levels[at] > 0 && levels[at] < 1)) {
      throw new DflowException(
          "quantile takes levels between 0 and 1, got " + Arrays.toString(levels) + ".");
    }
    return named(Kind.QUANTILE, levels.clone());
  }

  /**
   * A loss that was written as a function in Python, and saved from {@code trace_loss}.
   *
   * @param traced has the inputs {@code prediction} and {@code target}, and no parameters
   * @throws ShapeException if it is some other model
   */
  public static Loss of(Model traced) {
    String blueprint = given("traced", traced).blueprint();
    int input = Math.max(0, traced.inputNames().indexOf("prediction"));
    Cost.of(blueprint, traced.program.inputs().get(input).shape()); // It checks the model.
    return new Loss(null, new float[0], blueprint, 1);
  }

  /** This loss with another weight in the total over several outputs. The default is 1. */
  public Loss weight(double weight) {
    return new Loss(kind, levels, blueprint, Ranges.atLeastZero("A loss's weight", weight));
  }

  /** {@link #target(Model, String)} for an output whose rows or steps have one axis. */
  public Port target(Port output) {
    Shape.Level level =
        given("output", output).sequence() ? Shape.Level.SEQUENCE : Shape.Level.VECTOR;
    Shape shape = new Shape(level, false, List.of(output.width()), new BitSet());
    return target(output.name(), shape, cost(output.name(), shape));
  }

  /**
   * What an output's targets hold. Where that is ids, label names serve too.
   *
   * @throws ShapeException if this loss does not suit the output's shape
   */
  public Port target(Model model, String output) {
    Program.Output own = given("model", model).output(output);
    return target(output, own.shape(), cost(own));
  }

  Port target(String name, Shape output, Cost cost) {
    return takesClasses() && output.leading() == 1
        ? new Port(name, output.sequence(), Items.IDS, output.last())
        : new Port(name, output.sequence(), Items.NUMBERS, cost.targetWidth());
  }

  /** This loss, ready to score an output. */
  Cost cost(Program.Output output) {
    if (isCrf() && output.crf() == null) {
      throw new ShapeException(
          "Output '%s' does not end in crf(), which this loss needs. Use Loss.crossEntropy().",
          output.name());
    }
    return cost(output.name(), output.shape());
  }

  private Cost cost(String name, Shape output) {
    int width = output.last();
    if (levels.length > 0 && width % levels.length != 0) {
      throw new ShapeException(
          "Output '%s' has width %d, but the quantile loss needs %d columns for each target.",
          name, width, levels.length);
    }
    if (kind == Kind.CROSS_ENTROPY && (width < 2 || width > MAX_CLASSES)) {
      throw new ShapeException(
          "Output '%s' has width %d, and cross entropy needs a column for each of 2 to %,d"
              + " classes.",
          name, width, MAX_CLASSES);
    }
    return blueprint == null
        ? Cost.named(kind.name().toLowerCase(Locale.ROOT), levels, output)
        : Cost.of(blueprint, output);
  }

  boolean takesClasses() {
    return kind == Kind.CROSS_ENTROPY || isCrf();
  }

  boolean isCrf() {
    return kind == Kind.CRF;
  }

  boolean takesProbabilities() {
    return kind == Kind.BINARY_CROSS_ENTROPY;
  }
}
