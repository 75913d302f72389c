package dflow.internal.backend;

import dflow.DflowException;
import java.util.Arrays;
import java.util.Locale;

/** What the factors of matrix products are rounded to. Sums and all else stay float32. */
public enum Precision {
  FLOAT32,
  /** Ten bits of mantissa, on NVIDIA's tensor cores. */
  TF32,
  BFLOAT16,
  /** For products with weights, and for inference alone. */
  INT8;

  /** The one that users call by this name. */
  public static Precision named(String name) {
    for (Precision known : values()) {
      if (known.toString().equals(name)) {
        return known;
      }
    }
    throw new DflowException(
        "precision must be one of " + Arrays.toString(values()) + ", got '" + name + "'.");
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
