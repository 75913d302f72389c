package dflow.internal.graph;

import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.List;

/**
 * One call's host data.
 *
 * @param inputs in the order of {@link Program#inputs}
 * @param state in the order of {@link Program#states}, with null for an entry that is not given
 * @param noise null to switch dropout off
 */
public record Feed(int rows, List<Input> inputs, List<FloatBuffer> state, Noise noise) {
  /**
   * One input's rows, one after another with no padding: numbers or ids.
   *
   * @param lengths null unless the rows are sequences
   */
  public record Input(FloatBuffer numbers, IntBuffer ids, int[] lengths) {}
}
