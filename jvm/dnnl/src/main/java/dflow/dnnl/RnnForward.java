package dflow.dnnl;

import static dflow.internal.Arguments.given;

import dflow.DflowException;
import dflow.internal.dnnl.Required;
import java.util.Collections;
import java.util.Locale;
import java.util.Map;

/**
 * The forward pass of a recurrent stack. Its sizes follow from the tensors: see {@link Argument}.
 *
 * @param activation of a {@link Cell#VANILLA_RNN}, where null means tanh; null for other cells
 * @param alpha the slope of {@link Activation#RELU} below zero; otherwise 0
 */
public record RnnForward(
    Cell cell,
    Propagation propagation,
    Direction direction,
    Activation activation,
    float alpha,
    Map<Argument, MemoryDescriptor> tensors)
    implements RnnDescriptor {

  /**
   * LSTM gates are ordered input, forget, candidate, output; GRU gates update, reset, candidate.
   */
  public enum Cell {
    VANILLA_RNN,
    LSTM,
    /** Resets before the recurrent product. */
    GRU,
    /** Linear before reset, as in PyTorch and cuDNN. */
    LBR_GRU,
    /** A GRU whose update gate is scaled by one minus the attention. */
    AUGRU,
    LBR_AUGRU
  }

  /** Whether a backward pass may follow. */
  public enum Propagation {
    FORWARD_INFERENCE,
    /** Fills a workspace. */
    FORWARD_TRAINING
  }

  /** A bidirectional stack is two separate towers, joined only at the top. */
  public enum Direction {
    LEFT2RIGHT,
    RIGHT2LEFT,
    BIDIRECTIONAL_CONCAT,
    BIDIRECTIONAL_SUM
  }

  /** The function of a {@link Cell#VANILLA_RNN}. */
  public enum Activation {
    TANH,
    RELU,
    LOGISTIC
  }

  /** Refuses tensors that are missing, foreign to the cell, or of the wrong dimensions or type. */
  public RnnForward {
    given("cell", cell);
    given("propagation", propagation);
    given("direction", direction);
    if (cell == Cell.VANILLA_RNN && activation == null) {
      activation = Activation.TANH;
    }
    if (cell != Cell.VANILLA_RNN && activation != null) {
      throw new DflowException(
          "Only vanilla_rnn takes an activation, got " + word(cell) + ". Leave it out.");
    }
    if (!Float.isFinite(alpha) || alpha < 0 || (alpha != 0 && activation != Activation.RELU)) {
      throw new DflowException(
          "alpha is the slope of relu: finite, at least 0, and 0 without relu. Got " + alpha + ".");
    }
    tensors = Collections.unmodifiableMap(Required.arguments(tensors));
    RnnRules.checkForward(cell, direction, tensors);
  }

  /** An operation with the cell's usual activations. */
  public RnnForward(
      Cell cell,
      Propagation propagation,
      Direction direction,
      Map<Argument, MemoryDescriptor> tensors) {
    this(cell, propagation, direction, null, 0, tensors);
  }

  static String word(Enum<?> option) {
    return option.name().toLowerCase(Locale.ROOT);
  }

  @Override
  public String toString() {
    return word(cell) + " " + word(propagation) + " " + word(direction) + " " + tensors;
  }
}
