package dflow;

/** Checks of training's numeric options. Each returns the value. */
final class Ranges {
  private Ranges() {}

  static double atLeastZero(String subject, double value) {
    return check(subject, value, value >= 0 && value < Float.MAX_VALUE, "finite and at least 0");
  }

  static double positive(String subject, double value) {
    return check(subject, value, (float) value > 0, "above 0");
  }

  static double fraction(String subject, double value) {
    return check(subject, value, value >= 0 && (float) value < 1, "at least 0 and below 1");
  }

  private static double check(String subject, double value, boolean holds, String expected) {
    if (!holds) {
      throw new DflowException(subject + " must be " + expected + ", got " + value + ".");
    }
    return value;
  }
}
