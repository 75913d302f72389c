package dflow.internal.cpu;

import dflow.internal.backend.Cell;
import dflow.internal.backend.Load;
import dflow.internal.backend.Sweep;
import java.util.List;

/**
 * Chooses how a backend's calls run, from their sizes alone, so that a seeded run repeats exactly.
 * The choices affect speed and rounding only.
 */
public class Plans {
  /** Fewer multiplications than this take less time than handing Java code to another thread. */
  private static final long SMALLEST_SHARD = 1 << 19;

  /** The same for a part of a product or of a step, which stays in native code. */
  private static final long SMALLEST_PART = 1 << 17;

  /** The same, in values, for a pass over memory. */
  private static final long SMALLEST_PASS = 1 << 15;

  /**
   * Summing one value of a shard's gradient takes as long as a token takes over this many weights.
   */
  private static final long GRADIENT_COST = 10;

  /** A matrix of more values than this is read from beyond a core's own caches at every step. */
  private static final long LARGE_MATRIX = 1 << 19;

  /** Up to this many values, a step is so short that threads should not meet after it. */
  private static final long SMALL_MATRIX = 1 << 16;

  /**
   * With fewer rows than these, a product waits for its weights: from a core's cache, or beyond.
   */
  private static final int ROWS_FOR_CACHED = 4;

  private static final int ROWS_FOR_LARGE = 16;

  /** The choices that are fastest. */
  public Plans() {}

  /**
   * Whether a cell that has a kernel uses it. That pads each gate to whole vectors, which with very
   * many inputs would waste much memory.
   */
  protected boolean fuses(Cell cell) {
    long padding = (long) (Packed.padded(cell.width()) - cell.width()) * cell.inputWidth();
    return padding <= LARGE_MATRIX;
  }

  /**
   * Threads that each take their own rows through the whole network never wait for one another, but
   * each reads all the weights. So a shard needs enough rows to pay for that. The threads that are
   * left over are divided among the shards, and split each large operation into parts.
   */
  protected int shards(Load load, int threads) {
    long widest = load.widestMatrix();
    // A thread for each direction reads half the weights, and has no gradient to add to another's.
    if (widest > SMALL_MATRIX && threads % 2 == 0 && load.twoWay() >= 0.9 * load.weights()) {
      threads /= 2;
    }
    int rows = widest > LARGE_MATRIX ? ROWS_FOR_LARGE : widest > SMALL_MATRIX ? ROWS_FOR_CACHED : 1;
    double work = (double) load.tokens() * load.weights();
    double worthwhile = work / (SMALLEST_SHARD + GRADIENT_COST * load.gradients());
    int most = (int) Math.max(1, Math.min(threads, Math.min(load.rows() / rows, worthwhile)));
    // A small matrix gains nothing from parts, and so there is no need to leave equal teams.
    return rows == 1 ? most : threads / ((threads + most - 1) / most);
  }

  /** Whether a layer's two directions each get half of the threads. */
  protected boolean sideBySide(Cell cell, int tokens, boolean threadsHalve) {
    return threadsHalve && tokens * weights(cell) >= SMALLEST_SHARD;
  }

  /** Among how many threads a sweep's units are split. They meet after every step. */
  int sweepParts(Cell cell, List<Sweep.Run> runs, int threads) {
    long tokens = 0;
    long steps = 0;
    for (Sweep.Run run : runs) {
      tokens += (long) run.steps() * run.rows();
      steps += run.steps();
    }
    int vectors = Packed.padded(cell.width()) / Native.LANES;
    return Math.min(vectors, productParts(tokens / Math.max(1, steps), weights(cell), threads));
  }

  /** Among how many threads a product of so many rows with so many weights is split. */
  int productParts(long rows, long weights, int threads) {
    return parts(Math.max(rows, ROWS_FOR_CACHED) * weights / SMALLEST_PART, threads);
  }

  /** Among how many threads a pass over so many values is split. */
  int passParts(long values, int threads) {
    return parts(values / SMALLEST_PASS, threads);
  }

  /** Among how many threads work is split that would be worth so many. */
  protected int parts(long worthwhile, int threads) {
    return (int) Math.max(1, Math.min(threads, worthwhile));
  }

  /**
   * For how many tokens at once a sweep multiplies the input. Few keep the results in the nearest
   * cache, and many pay for fetching large weights.
   */
  static int window(Cell cell) {
    return weights(cell) > 2 * SMALL_MATRIX ? 96 : 24;
  }

  /** The same for the weights' gradients, which are read and written once for each window. */
  static int gradientWindow(Cell cell) {
    return weights(cell) > 2 * LARGE_MATRIX ? 256 : 128;
  }

  /**
   * Whether oneDNN's sgemm is the faster for a weight's gradient. Without AVX-512, it runs at half
   * speed down columns whose stride is a multiple of 256.
   */
  static boolean suitsSgemm(int tokens, int outputs, int inputs) {
    return (long) outputs * inputs >= 4 * SMALL_MATRIX
        && Math.min(tokens, Math.min(outputs, inputs)) >= 128
        && (Cpu.hasAvx512() || outputs % 256 != 0);
  }

  private static long weights(Cell cell) {
    return (long) cell.gates() * cell.width() * (cell.width() + cell.inputWidth());
  }
}
