package dflow.internal.dnnl;

import dflow.internal.backend.Cell;
import dflow.internal.backend.Load;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Tensor;
import java.util.List;

/** Chooses how a call runs, from its sizes alone, so that a seeded run repeats exactly. */
public final class Plans {
  /** Fewer multiplications than this take less time than waking another thread. */
  private static final long SMALLEST_SHARE = 1 << 19;

  /**
   * Summing one value of a share's gradient takes as long as a token takes over this many weights.
   */
  private static final long GRADIENT_COST = 10;

  /** A matrix of more values than this is read from beyond a core's own cache at every step. */
  private static final long LARGE_MATRIX = 1 << 20;

  /** The rows that make reading a large matrix worthwhile. */
  private static final int ROWS_FOR_LARGE = 16;

  /** Up to this width, a step's products are too short to hide the calls between them. */
  private static final int NARROW = 32;

  /** For tests: what to choose whatever the sizes, or null. */
  private static volatile Forced forced;

  private record Forced(boolean fuses, int shares) {}

  private Plans() {}

  /** Lets tests put every plan through the same cases. With 0 shares, choices are free again. */
  public static void force(boolean fuses, int shares) {
    forced = shares == 0 ? null : new Forced(fuses, shares);
  }

  /**
   * Threads that each take their own rows through the whole network never wait for one another. The
   * other way is for all threads to split each large operation.
   */
  static int shares(Load load, int threads) {
    Forced choice = forced;
    if (choice != null) {
      return Math.min(choice.shares, load.rows());
    }
    boolean large = load.widestMatrix() > LARGE_MATRIX;
    double work = (double) load.tokens() * load.weights();
    double worthwhile = work / (SMALLEST_SHARE + GRADIENT_COST * load.gradients());
    int count =
        (int) Math.min(threads, Math.min(load.rows() / (large ? ROWS_FOR_LARGE : 1), worthwhile));
    return count < 2 || (large && count < threads) ? 1 : count;
  }

  /**
   * oneDNN's RNN primitive wins where the calls count most: on narrow cells, and on a row or two.
   * It needs a call and a primitive for each run of equal rows, so only dense batches suit it. A
   * single step is too short to pay for starting it.
   */
  static boolean fuses(Cell cell, List<Sweep.Run> runs, boolean training) {
    if (cell.kind() == Cell.Kind.GRU_BEFORE) {
      return false; // oneDNN's has no fast kernel, and its backward pass can overrun its memory.
    }
    Forced choice = forced;
    if (choice != null) {
      return choice.fuses;
    }
    long gates = 0;
    for (Sweep.Run run : runs) {
      gates += (long) run.steps() * run.rows() * cell.gates() * cell.width();
    }
    if (training && gates > Tensor.MAX_SIZE) {
      return true; // It works in blocks, where steps would keep all the gates in one tensor.
    }
    if (runs.size() != 1 || runs.get(0).steps() == 1) {
      return false;
    }
    return cell.width() <= NARROW || (!training && runs.get(0).rows() <= 2);
  }
}
