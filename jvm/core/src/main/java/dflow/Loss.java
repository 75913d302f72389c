package dflow;

import static dflow.internal.Arguments.given;

import dflow.Port.Items;
import dflow.internal.engine.Cost;
import dflow.internal.graph.Shape;
import java.io.Serializable;
import java.util.Arrays;
import java.util.stream.IntStream;

/** What an output's errors cost: the mean over its targets. The entropies take raw scores. */
public final class Loss implements Serializable {
  private static final long serialVersionUID = 1L;

  /** Class ids reach the engine as floats, which hold whole numbers exactly up to here. */
  private static final int MAX_CLASSES = 1 << 24;

  final String kind;
  private final float[] levels;
  final double share;

  private Loss(String kind, double share, float... levels) {
    this.kind = kind;
    this.share = share;
    this.levels = levels;
  }

  /** The squared error. */
  public static Loss mse() {
    return new Loss("mse", 1);
  }

  /** The absolute error. */
  public static Loss mae() {
    return new Loss("mae", 1);
  }

  /** Huber's loss, with a delta of 1. */
  public static Loss huber() {
    return new Loss("huber", 1);
  }

  /** For targets that are class ids or label names: categories, or tokens for a sequence. */
  public static Loss crossEntropy() {
    return new Loss("cross_entropy", 1);
  }

  /** For targets from 0 to 1, one for each column. */
  public static Loss binaryCrossEntropy() {
    return new Loss("binary_cross_entropy", 1);
  }

  /** The pinball loss. The output has adjacent columns for each target, one for each level. */
  public static Loss quantile(float... levels) {
    if (given("levels", levels).length == 0
        || !IntStream.range(0, levels.length).allMatch(at -> levels[at] > 0 && levels[at] < 1)) {
      throw new DflowException(
          "quantile takes levels between 0 and 1, got " + Arrays.toString(levels) + ".");
    }
    return new Loss("quantile", 1, levels.clone());
  }

  /** This loss with another weight in the total over several outputs. The default is 1. */
  public Loss weight(double weight) {
    return new Loss(kind, Ranges.atLeastZero("A loss's weight", weight), levels);
  }

  /**
   * What an output's targets hold. Where that is ids, label names serve too.
   *
   * @throws ShapeException if this loss does not suit the output's width
   */
  public Port target(Port output) {
    String name = output.name();
    int width = output.width();
    if (levels.length > 0 && width % levels.length != 0) {
      throw new ShapeException(
          "Output '%s' has width %d, but the quantile loss needs %d columns for each target.",
          name, width, levels.length);
    }
    if (!kind.equals("cross_entropy")) {
      return new Port(name, output.sequence(), Items.NUMBERS, width / Math.max(1, levels.length));
    }
    if (width < 2 || width > MAX_CLASSES) {
      throw new ShapeException(
          "Output '%s' has width %d, and cross entropy needs a column for each of 2 to %,d"
              + " classes.",
          name, width, MAX_CLASSES);
    }
    return new Port(name, output.sequence(), Items.IDS, width);
  }

  Cost cost(Shape output) {
    return Cost.named(kind, levels, output);
  }
}
