package dflow.internal.backend;

/**
 * The cost of one target.
 *
 * @param levels the quantile loss's levels; each target has that many adjacent scores
 */
public record Loss(Kind kind, float[] levels) {
  /** The formulas. At the backend, cross entropy takes log-probabilities. */
  public enum Kind {
    MSE,
    MAE,
    HUBER,
    CROSS_ENTROPY,
    BINARY_CROSS_ENTROPY,
    QUANTILE
  }

  /** How many targets go with a row of {@code width} scores. */
  public int targetWidth(int width) {
    return switch (kind) {
      case CROSS_ENTROPY -> 1;
      case QUANTILE -> width / levels.length;
      default -> width;
    };
  }
}
