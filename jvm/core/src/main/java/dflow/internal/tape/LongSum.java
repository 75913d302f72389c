package dflow.internal.tape;

import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import java.util.ArrayList;
import java.util.List;

/**
 * Keeps the rounding error of a running sum from growing with its length. Like the digits of a
 * counter, each level takes a few terms, and then carries its sum to the next and starts again.
 */
final class LongSum {
  private static final int TERMS = 64;

  private final List<Tensor> levels = new ArrayList<>(0);
  private long count;

  /** Comes before each term is added to the running sum. */
  void makeRoom(Workspace workspace, Tensor running) {
    Tensor full = running;
    count++;
    for (long left = count, level = 0; left % TERMS == 0; left /= TERMS, level++) {
      if (level == levels.size()) {
        levels.add(workspace.zeros(full.rows(), full.width()));
      }
      workspace.kernels().accumulate(full, levels.get((int) level));
      workspace.kernels().clear(full);
      full = levels.get((int) level);
    }
  }

  /** Makes the running sum the whole sum. */
  void finish(Kernels kernels, Tensor running) {
    for (Tensor level : levels) {
      kernels.accumulate(level, running);
    }
  }
}
