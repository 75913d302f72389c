package dflow.internal.backend;

import java.util.List;

/**
 * The passage of one cell, first step to last, over a packed batch; or of whole layers of cells.
 *
 * @param cells by layer, then direction. There is one, unless {@link Kernels#fusesLayers}.
 * @param directions with 2, each layer's second cell runs backward and the outputs lie side by side
 * @param runs the batch's steps, grouped by how many rows are live
 * @param tracksInput whether a backward pass has to give the gradient of the input sequence
 */
public record Sweep(
    List<CellWeights> cells,
    int directions,
    List<Run> runs,
    Side in,
    Side out,
    Purpose purpose,
    boolean tracksInput) {
  /** The first cell's weights. */
  public CellWeights weights() {
    return cells.get(0);
  }

  /** Consecutive steps that share their live rows: a dense block, starting at a token. */
  public record Run(int start, int steps, int rows) {}

  /**
   * What enters or leaves a sweep, or the gradient of that. States have, for each cell in turn, one
   * row for each sequence, longest first.
   *
   * @param memory an LSTM's cell state, otherwise null
   */
  public record Side(Tensor sequence, Tensor hidden, Tensor memory) {}

  /** How many backward passes will follow. */
  public enum Purpose {
    INFERENCE,
    ONE_GRADIENT,
    MANY_GRADIENTS
  }

  /** What a backend keeps from a sweep for its backward pass. */
  public interface Trace {}
}
