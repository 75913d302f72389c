package dflow.internal;

import dflow.DflowException;
import java.nio.FloatBuffer;

/** The checks of callers' arguments that every package needs. */
public final class Arguments {
  private Arguments() {}

  /** The value, unless it is null. The subject is its name, for the message. */
  public static <T> T given(String subject, T value) {
    if (value == null) {
      throw new DflowException(subject + " is required, got nothing.");
    }
    return value;
  }

  /** The position of the first NaN or infinity, or -1. */
  public static int firstNotFinite(float[] values) {
    for (int index = 0; index < values.length; index++) {
      if (!Float.isFinite(values[index])) {
        return index;
      }
    }
    return -1;
  }

  /** The position of the first infinity, or -1. */
  public static int firstInfinite(float[] values) {
    for (int index = 0; index < values.length; index++) {
      if (Float.isInfinite(values[index])) {
        return index;
      }
    }
    return -1;
  }

  /** The position of the first NaN or infinity, or -1. */
  public static int firstNotFinite(FloatBuffer values) {
    for (int index = 0; index < values.limit(); index++) {
      if (!Float.isFinite(values.get(index))) {
        return index;
      }
    }
    return -1;
  }
}
