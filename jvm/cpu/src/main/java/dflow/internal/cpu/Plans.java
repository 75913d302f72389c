package dflow.internal.cpu;

import dflow.internal.backend.Cell;
import dflow.internal.backend.Load;
import dflow.internal.backend.Sweep;
import java.util.List;

/** Chooses how a call runs, from its sizes alone, so that a seeded run repeats exactly. */
public final class Plans {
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

  /** For tests: what to choose whatever the sizes, or null. */
  private static volatile Forced forced;

  private record Forced(boolean fuses, int shards, int parts) {}

  private Plans() {}

  /** Lets tests put every plan through the same cases. With 0 shards, choices are free again. */
  public static void force(boolean fuses, int shards, int parts) {
    forced = shards == 0 ? null : new Forced(fuses, shards, parts);
  }

  /**
   * Whether a cell that has a kernel uses it. That pads each gate to whole vectors, which with very
   * many inputs would waste much memory.
   */
  static boolean fuses(Cell cell) {
    Forced choice = forced;
    long padding = (long) (Packed.padded(cell.width()) - cell.width()) * cell.inputWidth();
    return choice == null ? padding <= LARGE_MATRIX : choice.fuses;
  }

  /**
   * Threads that each take their own rows through the whole network never wait for one another, but
   * each reads all the weights. So a shard needs enough rows to pay for that. The threads that are
   * left over are divided among the shards, and split each large operation into parts.
   */
  static int shards(Load load, int threads, boolean fuses) {
    Forced choice = forced;
    if (choice != null) {
      return Math.min(choice.shards, load.rows());
    }
    long widest = load.widestMatrix();
    // A thread for each direction reads half the weights, and has no gradient to add to another's.
    if (fuses
        && widest > SMALL_MATRIX
        && threads % 2 == 0
        && load.twoWay() >= 0.9 * load.weights()) {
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
  static boolean sideBySide(Cell cell, int tokens, boolean threadsHalve) {
    Forced choice = forced;
    return choice == null
        ? threadsHalve && tokens * weights(cell) >= SMALLEST_SHARD
        : choice.parts > 1;
  }

  /** Among how many threads a sweep's units are split. They meet after every step. */
  static int sweepParts(Cell cell, List<Sweep.Run> runs, int threads) {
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
  static int productParts(long rows, long weights, int threads) {
    return parts(Math.max(rows, ROWS_FOR_CACHED) * weights / SMALLEST_PART, threads);
  }

  /** Among how many threads a pass over so many values is split. */
  static int passParts(long values, int threads) {
    return parts(values / SMALLEST_PASS, threads);
  }

  private static int parts(long worthwhile, int threads) {
    Forced choice = forced;
    return choice != null ? choice.parts : (int) Math.max(1, Math.min(threads, worthwhile));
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
        && (Cpu.level() == 2 || outputs % 256 != 0);
  }

  private static long weights(Cell cell) {
    return (long) cell.gates() * cell.width() * (cell.width() + cell.inputWidth());
  }
}
