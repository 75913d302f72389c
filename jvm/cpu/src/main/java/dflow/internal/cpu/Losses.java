package dflow.internal.cpu;

import static dflow.internal.backend.Formula.Operation.ADD;
import static dflow.internal.backend.Formula.Operation.CLIP;
import static dflow.internal.backend.Formula.Operation.DIVIDE;
import static dflow.internal.backend.Formula.Operation.GREATER;
import static dflow.internal.backend.Formula.Operation.MULTIPLY;
import static dflow.internal.backend.Formula.Operation.SIGMOID;
import static dflow.internal.backend.Formula.Operation.SOFTPLUS;
import static dflow.internal.backend.Formula.Operation.SUBTRACT;
import static dflow.internal.cpu.Commands.require;

import dflow.ShapeException;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Loss;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Commands.Kind;
import dflow.internal.tape.Algebra;
import java.nio.FloatBuffer;

/** Each loss and its slope, as formulas of the scores, the targets and their weights. */
final class Losses {
  private static final int SCORES = 0;
  private static final int TARGETS = 1;
  private static final int WEIGHTS = 2;
  private static final int LEVELS = 3;

  private final Commands commands;
  private final Arena spare;

  Losses(Commands commands, Arena spare) {
    this.commands = commands;
    this.spare = spare;
  }

  /** Does {@link Kernels#loss}, and adds its sum to the double at an address. */
  void run(
      Loss loss,
      Tensor scores,
      Tensor targets,
      Tensor weights,
      float scale,
      Tensor gradient,
      long sum) {
    require(Rows.fits(targets, scores.rows(), loss.targetWidth(scores.width())), "a loss");
    require(Rows.alike(scores, gradient), "a loss");
    require(weights == null || Rows.alike(targets, weights), "a loss");
    if (loss.kind() == Loss.Kind.CROSS_ENTROPY) {
      checkClasses(targets, weights, scores.width());
      commands.begin(Kind.PICK_CLASSES, 1).word(scores.rows()).word(scores.width()).number(scale);
      commands.at(scores).at(targets).at(weights).at(gradient).word(sum).end();
      return;
    }
    // Each target gets a row, with one score or with one for each level.
    int spread = loss.kind() == Loss.Kind.QUANTILE ? loss.levels().length : 1;
    Tensor column = targets.reshape(1);
    Tensor[] sources = {
      scores.reshape(spread), column, weights == null ? column : weights.reshape(1), column
    };
    if (loss.kind() == Loss.Kind.QUANTILE) {
      spare.reset();
      sources[LEVELS] = spare.allocate(1, spread);
      new Rows(commands).fill(FloatBuffer.wrap(loss.levels()), sources[LEVELS]);
    }
    Algebra algebra = new Algebra(spread);
    Terms terms = terms(algebra, loss, spread);
    int weight = weights == null ? algebra.constant(1) : algebra.read(WEIGHTS, 0);
    int cost = algebra.combine(MULTIPLY, terms.cost, weight);
    int slope = algebra.times(algebra.combine(MULTIPLY, terms.slope, weight), scale);
    // The gradient's memory holds the costs until they are summed.
    Formulas formulas = new Formulas(commands);
    formulas.run(algebra.writing(cost), sources, gradient.reshape(spread));
    new Rows(commands).total(gradient, false, sum);
    formulas.run(algebra.writing(slope), sources, gradient.reshape(spread));
  }

  private record Terms(int cost, int slope) {}

  private static Terms terms(Algebra algebra, Loss loss, int spread) {
    int score = algebra.read(SCORES, 0);
    int target = algebra.read(TARGETS, 0);
    int error = algebra.combine(SUBTRACT, score, target);
    int zero = algebra.constant(0);
    int above = algebra.combine(GREATER, error, zero);
    return switch (loss.kind()) {
      case MSE -> new Terms(algebra.combine(MULTIPLY, error, error), algebra.times(error, 2));
      case MAE -> {
        int sign = algebra.combine(SUBTRACT, above, algebra.combine(GREATER, zero, error));
        yield new Terms(algebra.combine(MULTIPLY, sign, error), sign);
      }
      case HUBER -> {
        int clipped = algebra.apply(CLIP, 1, error);
        int rest = algebra.combine(SUBTRACT, error, algebra.times(clipped, 0.5f));
        yield new Terms(algebra.combine(MULTIPLY, clipped, rest), clipped);
      }
      case BINARY_CROSS_ENTROPY -> {
        // Each class has its own term, so that nothing cancels when the score is far from 0.
        int other = algebra.combine(SUBTRACT, algebra.constant(1), target);
        int flipped = algebra.times(score, -1);
        yield new Terms(
            algebra.combine(
                ADD,
                algebra.combine(MULTIPLY, other, algebra.apply(SOFTPLUS, 0, score)),
                algebra.combine(MULTIPLY, target, algebra.apply(SOFTPLUS, 0, flipped))),
            algebra.combine(
                SUBTRACT,
                algebra.combine(MULTIPLY, other, algebra.apply(SIGMOID, 0, score)),
                algebra.combine(MULTIPLY, target, algebra.apply(SIGMOID, 0, flipped))));
      }
      case QUANTILE -> {
        int side = algebra.combine(SUBTRACT, above, algebra.read(LEVELS, 0));
        int slope = algebra.combine(DIVIDE, side, algebra.constant(spread));
        yield new Terms(algebra.combine(MULTIPLY, slope, error), slope);
      }
      case CROSS_ENTROPY -> throw new IllegalArgumentException("Cross entropy works on rows.");
    };
  }

  private static void checkClasses(Tensor classes, Tensor weights, int width) {
    for (int row = 0; row < classes.rows(); row++) {
      float label = valueAt(classes, row);
      if (!(label >= 0 && label < width) && (weights == null || valueAt(weights, row) != 0)) {
        throw new ShapeException(
            "Expected class ids from 0 to %d, got %d.", width - 1, (int) label);
      }
    }
  }

  private static float valueAt(Tensor tensor, int index) {
    return tensor.block().host().get(tensor.offset() + index);
  }
}
