package dflow.internal.cudnn;

import dflow.internal.backend.Cell;
import dflow.internal.backend.Sweep;
import org.bytedeco.cuda.global.cudnn;

/** The ways in which cuDNN runs a sweep. */
enum Algorithm {
  /** Takes everything, and launches kernels at each step. */
  STANDARD(cudnn.CUDNN_RNN_ALGO_STANDARD, "cudnn"),

  /** Keeps a small cell's weights on the chip through all steps. cuDNN may decline it. */
  PERSISTENT(cudnn.CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, "cudnn_persistent");

  final int number;

  /** Its name in a profile. */
  final String label;

  Algorithm(int number, String label) {
    this.number = number;
    this.label = label;
  }

  /** The persistent one needs equal lengths and no projection, and its backward pass less width. */
  static Algorithm preferred(Sweep sweep) {
    Cell cell = sweep.weights().cell();
    int widest = sweep.purpose() == Sweep.Purpose.INFERENCE ? 192 : 128;
    boolean small = cell.width() <= (cell.gates() == 1 ? 2 * widest : widest);
    return small && cell.projection() == 0 && sweep.runs().size() == 1 ? PERSISTENT : STANDARD;
  }
}
