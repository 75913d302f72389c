package dflow.internal.backend;

import dflow.internal.Arguments;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.DoubleSupplier;
import java.util.function.IntConsumer;

/**
 * The primitive operations that every layer lowers to. Results go in the last tensor argument,
 * which is overwritten unless the method says that it adds. Any tensor may have no rows. One thread
 * uses an instance at a time, between {@link #begin} and {@link #end}.
 */
public interface Kernels extends AutoCloseable {
  /** Hears of the operations that the backend can say more about than their names. */
  interface Listener {
    /** Reports one run, which took some time. */
    void ran(String primitive, String implementation, String layout, long nanos);
  }

  /** What to call the code behind an operation that no {@link Listener} hears of. */
  default String implementation() {
    return "java";
  }

  /** Sets the listener, or removes it for null. */
  void listen(Listener listener);

  /** Readies the calling thread. */
  void begin();

  /** Leaves the calling thread as {@link #begin} found it. */
  void end();

  /**
   * Runs numbered tasks, side by side where {@link Backend#shards} may exceed 1. Each may use this
   * or another instance, with no {@link #begin} of its own.
   */
  default void forEach(int tasks, IntConsumer task) {
    for (int number = 0; number < tasks; number++) {
      task.accept(number);
    }
  }

  /** How many threads an operation may use now: fewer inside {@link #forEach}. */
  default int threads() {
    return 1;
  }

  /** Whether {@link #record} works. */
  default boolean records() {
    return false;
  }

  /** The operations that some work asks for, none of which is run. None may read a result. */
  default Recording record(Runnable work) {
    throw new UnsupportedOperationException("This backend records nothing.");
  }

  /**
   * Runs numbered turns in order. After the first, they must all ask for the same operations, on
   * tensors that stay or move on evenly, and do nothing else: so a backend may just ask for a few.
   */
  default void repeat(int turns, IntConsumer turn) {
    for (int number = 0; number < turns; number++) {
      turn.accept(number);
    }
  }

  /**
   * Forgets what a failed call left unfinished, and gives back scratch space that it may have made
   * too large for the next to fit.
   */
  default void shrink() {}

  /** Host values as a tensor, with no copy, or null if the device cannot reach them. */
  default Tensor view(FloatBuffer values, int width) {
    return null;
  }

  /** Copies host values, from index 0, to the device. */
  void upload(FloatBuffer source, Tensor result);

  /** Copies a tensor to the host, from index 0. The values are there after {@link #await}. */
  void download(Tensor source, FloatBuffer result);

  /**
   * Copies a state for each of the batch's rows to the device.
   *
   * @param slices pairs of a start and a width in a state. The batch gets every row's first slice,
   *     then every row's second, and so on.
   */
  default void gatherStates(float[][] states, int[] slices, Tensor batch) {
    FloatBuffer values = FloatBuffer.allocate(batch.size());
    for (int at = 0; at < slices.length; at += 2) {
      for (int row = 0; row < batch.rows(); row++) {
        values.put(states[row], slices[at], slices[at + 1]);
      }
    }
    upload(values, batch);
  }

  /** The reverse of {@link #gatherStates}. It gives the first row that is not finite, or -1. */
  default int scatterStates(Tensor batch, int[] slices, float[][] states) {
    FloatBuffer values = FloatBuffer.allocate(batch.size());
    download(batch, values);
    await();
    for (int at = 0; at < slices.length; at += 2) {
      for (int row = 0; row < batch.rows(); row++) {
        values.get(states[row], slices[at], slices[at + 1]);
      }
    }
    for (int row = 0; row < batch.rows(); row++) {
      if (Arguments.firstNotFinite(states[row]) >= 0) {
        return row;
      }
    }
    return -1;
  }

  /**
   * Starts all work that was put off, and waits once for every download and sum asked for so far.
   * It must come before the memory of a call is freed.
   */
  default void await() {}

  /** Sets every value to zero. */
  void clear(Tensor result);

  /** Copies {@code count} columns of every row. */
  void copyColumns(Tensor source, int sourceStart, int count, int resultStart, Tensor result);

  /** Copies every value. */
  default void copy(Tensor source, Tensor result) {
    copyColumns(source, 0, source.width(), 0, result);
  }

  /** Row {@code i} of the result is row {@code index[i]} of the source, or zeros for -1. */
  void gather(Tensor source, int[] index, Tensor result);

  /** Adds row {@code i} of the source to row {@code index[i]} of the result, skipping -1. */
  void scatter(Tensor source, int[] index, Tensor result);

  /** Column {@code i} of the result is column {@code index[i]} of the source. */
  void gatherColumns(Tensor source, int[] index, Tensor result);

  /** Column {@code j} of the result is the sum of the source's columns whose index is j. */
  void scatterColumns(Tensor source, int[] index, Tensor result);

  /** Row {@code j} of the result is the maximum of the rows whose index is j, or zeros if none. */
  void maximum(Tensor source, int[] index, Tensor result);

  /** Sends each gradient of {@link #maximum} to the first row that reached the maximum. */
  void maximumBackward(Tensor source, int[] index, Tensor output, Tensor gradient, Tensor result);

  /** The matrix product, of transposed factors where asked. */
  void matmul(
      Tensor left, boolean transposeLeft, Tensor right, boolean transposeRight, Tensor result);

  /** The same for the two flat matrices in each row, whose product sums over {@code depth}. */
  void matmulEach(
      Tensor left,
      boolean transposeLeft,
      Tensor right,
      boolean transposeRight,
      int depth,
      Tensor result);

  /**
   * The logarithm of {@code exp(source) · exp(matrix)}, or with the largest term in place of each
   * sum. Minus infinity stands for a term that is absent.
   */
  void logMatmul(boolean maximum, Tensor source, Tensor matrix, Tensor result);

  /** The gradient of {@link #logMatmul} with sums. It adds the matrix's to {@code matrixSum}. */
  void logMatmulBackward(
      Tensor source,
      Tensor matrix,
      Tensor output,
      Tensor gradient,
      Tensor matrixSum,
      Tensor result);

  /** Scaled dot-product attention. A query that sees no key gets zeros. */
  void attend(Heads heads, Tensor result);

  /** The queries' gradient in {@link #attend}. It adds those of the keys and values to the sums. */
  void attendBackward(Heads heads, Tensor gradient, Tensor keySum, Tensor valueSum, Tensor result);

  /** {@code source · matrixᵀ}, plus a row of biases unless null, plus the result if it adds. */
  void project(Tensor source, Matrix matrix, Tensor bias, boolean adds, Tensor result);

  /** {@code gradient · matrix}, which is the source's gradient in {@link #project}. */
  void projectBackward(Tensor gradient, Matrix matrix, Tensor result);

  /**
   * Runs a formula. Columns that it does not write are kept. The results have equally many rows,
   * and a source of one row or of one column is repeated.
   */
  void evaluate(Formula formula, Tensor[] sources, Tensor[] results);

  /** Adds the source to the result, summing along any axis where the result has size one. */
  void accumulate(Tensor source, Tensor result);

  /** The sum of each row, or its maximum, which is NaN if any value is. */
  void reduce(boolean maximum, Tensor source, Tensor result);

  /** The running sums of each row, from its start or from its end. */
  void cumsum(boolean reversed, Tensor source, Tensor result);

  /**
   * Sorts each row stably, with NaN last. Given a gradient of that, it instead sends each value of
   * the gradient back to the column that the sorted one came from.
   */
  void sort(Tensor source, Tensor gradient, Tensor result);

  /** The softmax of each row, or its logarithm. */
  void softmax(boolean logarithm, Tensor source, Tensor result);

  /** The gradient of {@link #softmax}. */
  void softmaxBackward(boolean logarithm, Tensor output, Tensor gradient, Tensor result);

  /** Gives each row zero mean and unit variance. */
  void normalize(Tensor source, float epsilon, Tensor result);

  /** The gradient of {@link #normalize}. */
  void normalizeBackward(Tensor source, float epsilon, Tensor gradient, Tensor result);

  /** Zeroes the dropped units and scales up the rest. It is its own gradient. */
  void dropout(Tensor source, Mask mask, Tensor result);

  /** Whether {@link #recur} is the way to run a cell on these steps. If not, scan's loop is. */
  boolean fuses(Cell cell, List<Sweep.Run> runs, boolean training);

  /** Whether {@link #recur} is the way to run whole layers of a cell, and both directions. */
  default boolean fusesLayers(Cell cell) {
    return false;
  }

  /**
   * Fills {@code sweep.out()}.
   *
   * @param arena outlives the trace
   */
  Sweep.Trace recur(Sweep sweep, Arena arena);

  /** The gradients of {@link #recur}, for what entered it and for each cell's parameters. */
  void recurBackward(
      Sweep.Trace trace, Sweep.Side gradient, Arena arena, Sweep.Side in, List<Tensor> parameters);

  /**
   * The weighted sum of minus each row's score for its class. Reading it may {@link #await}.
   *
   * @param weights one for each row, or null for ones
   * @param gradient receives {@code scale} times that sum's gradient
   */
  DoubleSupplier pickClasses(
      Tensor scores, Tensor classes, Tensor weights, float scale, Tensor gradient);

  /** The sum of all values, or of their squares. Reading it may {@link #await}. */
  DoubleSupplier total(List<Tensor> sources, boolean squares);

  /** Updates parameters and their running averages in place. */
  void update(Optimizer.Update update, List<Optimizer.Variable> variables);

  @Override
  void close();
}
