package dflow.internal.dnnl;

/**
 * Loops over tiles. The JIT vectorises a loop only if it is small, has no branch, and uses one
 * index for all its arrays. A result may be one of the arguments.
 */
final class Vectors {
  /** Where {@link #ratio} is exactly 1. It exceeds 1 nowhere before. */
  private static final float SATURATED = 7.7499695f;

  private static final boolean FUSES = Cpu.hasFusedMultiplyAdd();

  /**
   * Adding and subtracting this rounds values to multiples of 2⁻¹⁰⁴, or leaves them as they are.
   */
  private static final float TINY = 0x1p-80f;

  private Vectors() {}

  /**
   * The value, kept clear of the denormal numbers, on which many CPUs are a hundred times slower.
   * This needs no change to any thread's floating-point mode.
   */
  static float flushed(float value) {
    return value + TINY - TINY;
  }

  static void add(float[] left, float[] right, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = left[index] + right[index];
    }
  }

  static void subtract(float[] left, float[] right, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = left[index] - right[index];
    }
  }

  static void multiply(float[] left, float[] right, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = left[index] * right[index];
    }
  }

  /** For a loop through time, where repeated products fade away. */
  static void multiplyAndFlush(float[] left, float[] right, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = flushed(left[index] * right[index]);
    }
  }

  static void tanh(float[] values, float[] result, int count) {
    // Short loops, one after another, beat one whose every iteration is a long chain.
    clamp(values, 1f, result, count);
    ratio(result, count);
  }

  static void sigmoid(float[] values, float[] result, int count) {
    clamp(values, 0.5f, result, count);
    ratio(result, count);
    for (int index = 0; index < count; index++) {
      result[index] = 0.5f * result[index] + 0.5f;
    }
  }

  private static void clamp(float[] values, float scale, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = Math.min(Math.max(scale * values[index], -SATURATED), SATURATED);
    }
  }

  /** tanh in place, as a rational function with a relative error under 5e-7. */
  private static void ratio(float[] values, int count) {
    for (int index = 0; index < count; index++) {
      float x = values[index];
      float square = x * x;
      float fourth = square * square;
      float oddHigh = fused(square, 1.1270943e-5f, 2.93704e-3f);
      float evenHigh = fused(fourth, 2.4077806e-7f, fused(square, 2.366536e-4f, 2.3759197e-2f));
      float odd = fused(fourth, oddHigh, fused(square, 0.12912951f, 1f));
      values[index] = x * odd / fused(fourth, evenHigh, fused(square, 0.4624619f, 1f));
    }
  }

  private static float fused(float left, float right, float addend) {
    return FUSES ? Math.fma(left, right, addend) : left * right + addend;
  }

  static void relu(float[] values, float slope, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = Math.max(values[index], 0f) + slope * Math.min(values[index], 0f);
    }
  }

  static void hardSigmoid(float[] values, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = Math.min(Math.max(values[index] / 6f + 0.5f, 0f), 1f);
    }
  }

  static void tanhSlope(float[] outputs, float[] gradients, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = flushed(gradients[index] * (1f - outputs[index] * outputs[index]));
    }
  }

  static void sigmoidSlope(float[] outputs, float[] gradients, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = flushed(gradients[index] * outputs[index] * (1f - outputs[index]));
    }
  }

  static void reluSlope(float[] values, float slope, float[] gradients, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      float positive = positive(values[index]);
      result[index] = flushed(gradients[index] * (positive + slope * (1f - positive)));
    }
  }

  static void hardSigmoidSlope(float[] values, float[] gradients, float[] result, int count) {
    for (int index = 0; index < count; index++) {
      result[index] = flushed(gradients[index] / 6f * positive(3f - Math.abs(values[index])));
    }
  }

  /** 1 above zero, else 0. Java 17 vectorises neither a comparison nor signum. */
  private static float positive(float value) {
    return Math.min(Math.max(value * 0x1p100f * 0x1p100f, 0f), 1f);
  }
}
