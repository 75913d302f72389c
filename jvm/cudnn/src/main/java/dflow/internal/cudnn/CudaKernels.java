package dflow.internal.cudnn;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Formula;
import dflow.internal.backend.Heads;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleSupplier;

/** Queues each operation on the stream. The host waits only in {@link #await}. */
final class CudaKernels implements Kernels {
  /** The longest sequence that cuDNN takes. */
  private static final int MOST_STEPS = 65_535;

  /** The most rows that cuBLAS sums over at once, in floats. More are summed in doubles. */
  private static final int MOST_TERMS = 4096;

  private final Handles handles;
  private final Transfers transfers;
  private final Launcher launcher;
  private final Formulas formulas;
  private final Blas blas;
  private final CudnnSweeps sweeps;
  private final Persistent persistent;
  private final Training training;
  private final Attention attention;
  private final Scratch scratch;
  private int otherGpu;

  CudaKernels(Stream stream, Library library, Precision precision, Handles handles) {
    this.handles = handles;
    handles.own(this::end);
    launcher = new Launcher(stream, library, handles);
    blas = new Blas(stream, precision, handles);
    Rnn rnn = new Rnn(stream, precision, handles);
    // Memory comes last, since it closes first and waits for the work that uses the handles.
    scratch = new Scratch(stream, handles);
    transfers = new Transfers(stream, launcher, handles);
    formulas = new Formulas(library, launcher);
    sweeps = new CudnnSweeps(this, launcher, transfers, stream, rnn, scratch);
    persistent = new Persistent(this, library, launcher, transfers);
    training = new Training(launcher, transfers);
    attention = new Attention(launcher, transfers, scratch);
    // Closing runs these in reverse, and so frees everything with the GPU selected.
    handles.own(this::begin);
  }

  @Override
  public void shrink() {
    transfers.abandon();
    scratch.release();
  }

  @Override
  public void listen(Listener listener) {
    launcher.listen(listener);
  }

  @Override
  public void begin() {
    otherGpu = Gpu.enter();
  }

  @Override
  public void end() {
    Gpu.leave(otherGpu);
  }

  @Override
  public void upload(FloatBuffer source, Tensor result) {
    launcher.defer(
        "upload", "cuda", () -> transfers.upload(source, result.size(), result.address()));
  }

  @Override
  public void download(Tensor source, FloatBuffer result) {
    transfers.download(source.address(), source.size(), result);
  }

  @Override
  public void await() {
    transfers.await();
  }

  @Override
  public void clear(Tensor result) {
    launcher.defer("clear", "cuda", () -> transfers.clear(result.size(), result.address()));
  }

  @Override
  public void copyColumns(
      Tensor source, int sourceStart, int count, int resultStart, Tensor result) {
    long from = source.address() + Transfers.bytes(sourceStart);
    long to = result.address() + Transfers.bytes(resultStart);
    // A scan may pass its state on unchanged, and so copy it onto itself.
    if (from == to) {
      return;
    }
    if (count == source.width() && count == result.width()) {
      launcher.defer("copy", "cuda", () -> transfers.copy(from, source.size(), to));
    } else {
      launcher.overValues(
          "copy_columns", source.rows() * count, count, from, source.width(), to, result.width());
    }
  }

  @Override
  public void gather(Tensor source, int[] index, Tensor result) {
    int width = source.width();
    launcher.overValues(
        "gather", index.length * width, width, source, transfers.table(index), result);
  }

  @Override
  public void scatter(Tensor source, int[] index, Tensor result) {
    overGroups("scatter", index, source, result);
  }

  @Override
  public void gatherColumns(Tensor source, int[] index, Tensor result) {
    long table = transfers.table(index);
    launcher.overValues(
        "gather_columns", result.size(), index.length, source, source.width(), table, result);
  }

  @Override
  public void scatterColumns(Tensor source, int[] index, Tensor result) {
    clear(result);
    Groups groups = Groups.of(index);
    long table = transfers.table(groups.table());
    int size = source.rows() * groups.count();
    launcher.overValues(
        "scatter_columns",
        size,
        groups.count(),
        table,
        source,
        index.length,
        result,
        result.width());
  }

  @Override
  public void maximum(Tensor source, int[] index, Tensor result) {
    clear(result);
    overGroups("maximum", index, source, result);
  }

  @Override
  public void maximumBackward(
      Tensor source, int[] index, Tensor output, Tensor gradient, Tensor result) {
    overGroups("maximum_backward", index, source, output, gradient, result);
  }

  /** Gives a kernel a thread for each column of each row that the index names. */
  private void overGroups(String kernel, int[] index, Tensor... tensors) {
    Groups groups = Groups.of(index);
    int width = tensors[0].width();
    List<Object> arguments = new ArrayList<>(List.of(width, transfers.table(groups.table())));
    arguments.addAll(List.of(tensors));
    launcher.overValues(kernel, groups.count() * width, arguments.toArray());
  }

  @Override
  public void matmul(
      Tensor left, boolean transposeLeft, Tensor right, boolean transposeRight, Tensor result) {
    if (left.size() == 0) {
      clear(result);
    } else if (transposeLeft && !transposeRight && left.rows() > MOST_TERMS) {
      sumOverRows(left, right, result);
    } else {
      multiply(left, transposeLeft, right, transposeRight, false, result);
    }
  }

  @Override
  public void matmulEach(
      Tensor left,
      boolean transposeLeft,
      Tensor right,
      boolean transposeRight,
      int depth,
      Tensor result) {
    launcher.overValues(
        "matmul_each",
        result.size(),
        left.width() / depth,
        depth,
        right.width() / depth,
        left,
        transposeLeft ? 1 : 0,
        right,
        transposeRight ? 1 : 0,
        result);
  }

  @Override
  public void logMatmul(boolean maximum, Tensor source, Tensor matrix, Tensor result) {
    launcher.overValues(
        "log_matmul",
        result.size(),
        matrix.rows(),
        matrix.width(),
        maximum ? 1 : 0,
        source,
        matrix,
        result);
  }

  @Override
  public void logMatmulBackward(
      Tensor source, Tensor matrix, Tensor output, Tensor gradient, Tensor sum, Tensor result) {
    launcher.overValues(
        "log_matmul_backward",
        source.size() + matrix.size(),
        source.rows(),
        matrix.rows(),
        matrix.width(),
        source,
        matrix,
        output,
        gradient,
        sum,
        result);
  }

  @Override
  public void attend(Heads heads, Tensor result) {
    attention.forward(heads, result);
  }

  @Override
  public void attendBackward(
      Heads heads, Tensor gradient, Tensor keySum, Tensor valueSum, Tensor result) {
    attention.backward(heads, gradient, keySum, valueSum, result);
  }

  /** {@code leftᵀ · right}, with an error that does not grow with the number of rows. */
  private void sumOverRows(Tensor left, Tensor right, Tensor result) {
    long sums = scratch.reserve((long) result.size() * Double.BYTES);
    for (int row = 0; row < left.rows(); row += MOST_TERMS) {
      int rows = Math.min(MOST_TERMS, left.rows() - row);
      multiply(left.slice(row, rows), true, right.slice(row, rows), false, false, result);
      launcher.overValues("add_term", result.size(), row, sums, result);
    }
  }

  @Override
  public void project(Tensor source, Matrix matrix, Tensor bias, boolean adds, Tensor result) {
    multiply(source, false, matrix.tensor(), true, adds, result);
    if (bias != null) {
      add(bias, result);
    }
  }

  @Override
  public void projectBackward(Tensor gradient, Matrix matrix, Tensor result) {
    matmul(gradient, false, matrix.tensor(), false, result);
  }

  void multiply(
      Tensor left,
      boolean transposeLeft,
      Tensor right,
      boolean transposeRight,
      boolean adds,
      Tensor result) {
    if (result.size() > 0) {
      launcher.run(
          "matmul",
          "cublas",
          () -> blas.multiply(left, transposeLeft, right, transposeRight, adds, result));
    }
  }

  @Override
  public void evaluate(Formula formula, Tensor[] sources, Tensor[] results) {
    formulas.run(formula, sources, results);
  }

  /** Adds a tensor of the same size, or one row to every row. */
  private void add(Tensor source, Tensor result) {
    launcher.overValues("add", result.size(), source.size(), source, result);
  }

  @Override
  public void reduce(boolean maximum, Tensor source, Tensor result) {
    launcher.overRows("reduce", source.rows(), source.width(), maximum ? 1 : 0, source, result);
  }

  @Override
  public void cumsum(boolean reversed, Tensor source, Tensor result) {
    launcher.overValues("cumsum", source.rows(), source.width(), reversed ? 1 : 0, source, result);
  }

  @Override
  public void sort(Tensor source, Tensor gradient, Tensor result) {
    launcher.overValues("sort", source.size(), source.width(), source, gradient, result);
  }

  @Override
  public void accumulate(Tensor source, Tensor result) {
    int width = source.width();
    if (source.size() == result.size()) {
      add(source, result);
    } else if (result.width() == width) {
      sumEachColumn(source, result);
    } else if (result.size() == 1) {
      sumEachColumn(source.reshape(1), result);
    } else {
      launcher.overRows("sum_each_row", source.rows(), width, source, result);
    }
  }

  /** A block has up to 128 threads for each of its eight columns: a power of two. */
  private void sumEachColumn(Tensor source, Tensor result) {
    int threads = 8 * Math.min(128, Integer.highestOneBit(Math.max(4, source.rows() / 4)));
    int blocks = (source.width() + 7) / 8;
    launcher.inBlocks(
        "sum_each_column", blocks, threads, source.rows(), source.width(), source, result);
  }

  @Override
  public void softmax(boolean logarithm, Tensor source, Tensor result) {
    launcher.overRows("softmax", source.rows(), source.width(), logarithm ? 1 : 0, source, result);
  }

  @Override
  public void softmaxBackward(boolean logarithm, Tensor output, Tensor gradient, Tensor result) {
    launcher.overRows(
        "softmax_backward",
        output.rows(),
        output.width(),
        logarithm ? 1 : 0,
        output,
        gradient,
        result);
  }

  @Override
  public void normalize(Tensor source, float epsilon, Tensor result) {
    launcher.overRows("normalize", source.rows(), source.width(), epsilon, source, result);
  }

  @Override
  public void normalizeBackward(Tensor source, float epsilon, Tensor gradient, Tensor result) {
    launcher.overRows(
        "normalize_backward", source.rows(), source.width(), epsilon, source, gradient, result);
  }

  @Override
  public void dropout(Tensor source, Mask mask, Tensor result) {
    int[] halves = new int[2 * source.rows()];
    Arrays.setAll(halves, at -> (int) (mask.keys()[at / 2] >>> (at % 2 * 32)));
    long keys = transfers.table(halves);
    float scale = 1f / (1f - mask.rate());
    launcher.overValues(
        "dropout", source.size(), source.width(), source, keys, mask.threshold(), scale, result);
  }

  @Override
  public boolean fuses(Cell cell, List<Sweep.Run> runs, boolean training) {
    return Persistent.takes(cell, runs)
        || (Rnn.has(cell) && runs.stream().mapToInt(Sweep.Run::steps).sum() <= MOST_STEPS);
  }

  @Override
  public boolean fusesLayers(Cell cell) {
    return Rnn.has(cell);
  }

  @Override
  public Sweep.Trace recur(Sweep sweep, Arena arena) {
    return Persistent.takes(sweep.weights().cell(), sweep.runs())
        ? persistent.forward(sweep, arena)
        : sweeps.forward(sweep, arena);
  }

  @Override
  public void recurBackward(
      Sweep.Trace trace, Sweep.Side gradient, Arena arena, Sweep.Side in, List<Tensor> parameters) {
    if (trace instanceof Persistent.Trace own) {
      persistent.backward(own, gradient, arena, in, parameters);
    } else {
      sweeps.backward(trace, gradient, arena, in, parameters);
    }
  }

  @Override
  public DoubleSupplier pickClasses(
      Tensor scores, Tensor classes, Tensor weights, float scale, Tensor gradient) {
    return training.pickClasses(scores, classes, weights, scale, gradient);
  }

  @Override
  public DoubleSupplier total(List<Tensor> sources, boolean squares) {
    return training.total(sources, squares);
  }

  @Override
  public void update(Optimizer.Update update, List<Optimizer.Variable> variables) {
    training.update(update, variables);
  }

  @Override
  public void close() {
    handles.close();
  }
}
