package dflow.dnnl;

import static dflow.internal.Arguments.given;

/** How a primitive may compute, and who gives it temporary room. */
public record Attributes(Scratchpad scratchpad, MathMode mathMode) {
  /** The primitive's own scratchpad, and strict arithmetic. */
  public static final Attributes DEFAULT = new Attributes(Scratchpad.LIBRARY, MathMode.STRICT);

  /** Who owns the scratchpad. */
  public enum Scratchpad {
    /** The primitive. */
    LIBRARY,
    /** The caller, who passes it as {@link Argument#SCRATCHPAD}. */
    USER
  }

  /** The narrowest type that oneDNN may compute float32 in, on a CPU where that is faster. */
  public enum MathMode {
    STRICT,
    BF16,
    F16,
    TF32,
    ANY
  }

  /** Refuses null. */
  public Attributes {
    given("scratchpad", scratchpad);
    given("mathMode", mathMode);
  }
}
