package dflow.internal.backend;

/** The losses that have names. A serialized {@link dflow.Loss} holds this class's name. */
public final class Loss {
  private Loss() {}

  /** In lower case, these are the names that Python and the table of kinds use. */
  public enum Kind {
    MSE,
    MAE,
    HUBER,
    CROSS_ENTROPY,
    BINARY_CROSS_ENTROPY,
    QUANTILE,
    CRF
  }
}
