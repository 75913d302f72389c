package dflow.internal.backend;

/**
 * A function of each value, or of each row for the two softmaxes.
 *
 * @param alpha the slope of leaky relu, or the scale of elu
 */
public record Activation(Kind kind, float alpha) {
  /** The functions, as PyTorch defines them. */
  public enum Kind {
    RELU,
    LEAKY_RELU,
    ELU,
    GELU,
    SILU,
    TANH,
    SIGMOID,
    HARD_SIGMOID,
    SOFTPLUS,
    SOFTMAX,
    LOG_SOFTMAX
  }

  /** Whether the function works on whole rows. */
  public boolean spansRow() {
    return kind == Kind.SOFTMAX || kind == Kind.LOG_SOFTMAX;
  }
}
