package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Block;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Formula;
import dflow.internal.backend.Heads;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Recording;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Commands.Kind;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.DoubleSupplier;
import java.util.function.IntConsumer;

/** Sends each operation to one of dflow's native kernels, or to oneDNN. */
final class CpuKernels implements Kernels {
  /** A shorter loop costs less to run than to record. */
  private static final int SHORTEST_REPEAT = 6;

  /** The most tokens whose products oneDNN sums in one call. */
  private static final int LONGEST_SUM = 1 << 14;

  final Commands commands;
  private final CpuBackend backend;
  private final Threads threads;
  private final Rows rows;
  private final Formulas formulas;
  private final Products products;
  private final Attention attention;
  private final FusedSweeps sweeps;
  private final Arena spare;

  /** Room for one double. */
  private final Block sum;

  private final DoubleBuffer sumView;

  CpuKernels(CpuBackend backend) {
    this.backend = backend;
    threads = new Threads(backend.threads(), backend.plans());
    commands = new Commands(backend, threads);
    spare = new Arena(backend);
    rows = new Rows(commands);
    formulas = new Formulas(commands);
    products = new Products(commands);
    attention = new Attention(commands);
    sweeps = new FusedSweeps(backend, commands);
    sum = NativeMemory.allocate(2);
    sumView = NativeMemory.view(sum.address(), Double.BYTES).asDoubleBuffer();
  }

  @Override
  public String implementation() {
    return Native.NAME;
  }

  @Override
  public void listen(Listener listener) {
    commands.listen(listener);
  }

  @Override
  public void begin() {}

  @Override
  public void end() {}

  @Override
  public int threads() {
    return threads.available();
  }

  @Override
  public void forEach(int tasks, IntConsumer task) {
    threads.forEach(tasks, task);
  }

  @Override
  public void shrink() {
    commands.close();
    sweeps.shrink();
    spare.close();
  }

  @Override
  public boolean records() {
    return true;
  }

  @Override
  public Recording record(Runnable work) {
    return commands.record(work);
  }

  @Override
  public void repeat(int turns, IntConsumer turn) {
    if (turns < SHORTEST_REPEAT || commands.recording()) {
      Kernels.super.repeat(turns, turn);
    } else {
      turn.accept(0);
      commands.repeat(1, turns, turn);
    }
  }

  @Override
  public Tensor view(FloatBuffer values, int width) {
    if (!values.isDirect() || values.order() != ByteOrder.nativeOrder()) {
      return null;
    }
    Block block = new Block(Native.address(values), values.limit(), values, null);
    return new Tensor(block, 0, values.limit() / width, width);
  }

  @Override
  public void upload(FloatBuffer source, Tensor result) {
    if (commands.recording()) {
      rows.fill(source, result);
    } else {
      result.block().host().put(result.offset(), source, 0, result.size());
    }
  }

  @Override
  public void download(Tensor source, FloatBuffer result) {
    result.put(0, source.block().host(), source.offset(), source.size());
  }

  @Override
  public void gatherStates(float[][] states, int[] slices, Tensor batch) {
    exchange(states, slices, batch, true);
  }

  @Override
  public int scatterStates(Tensor batch, int[] slices, float[][] states) {
    return exchange(states, slices, batch, false);
  }

  private static int exchange(float[][] states, int[] slices, Tensor batch, boolean gathers) {
    long size = 0;
    for (int at = 0; at < slices.length; at += 2) {
      Objects.checkFromIndexSize(slices[at], slices[at + 1], batch.width());
      size += slices[at + 1];
    }
    require(size == batch.width(), "a state");
    for (int row = 0; row < batch.rows(); row++) {
      require(states[row].length == size, "a state");
    }
    return Native.exchange(states, batch.rows(), slices, batch.address(), gathers);
  }

  @Override
  public void clear(Tensor result) {
    rows.clear(result);
  }

  @Override
  public void copyColumns(
      Tensor source, int sourceStart, int count, int resultStart, Tensor result) {
    rows.copyColumns(source, sourceStart, count, resultStart, result);
  }

  @Override
  public void gather(Tensor source, int[] index, Tensor result) {
    rows.gather(source, index, result);
  }

  @Override
  public void scatter(Tensor source, int[] index, Tensor result) {
    rows.group(Kind.SCATTER, source, index, result);
  }

  @Override
  public void gatherColumns(Tensor source, int[] index, Tensor result) {
    rows.columns(Kind.GATHER_COLUMNS, source, index, result);
  }

  @Override
  public void scatterColumns(Tensor source, int[] index, Tensor result) {
    rows.columns(Kind.SCATTER_COLUMNS, source, index, result);
  }

  @Override
  public void maximum(Tensor source, int[] index, Tensor result) {
    rows.group(Kind.MAXIMUM, source, index, result);
  }

  @Override
  public void maximumBackward(
      Tensor source, int[] index, Tensor output, Tensor gradient, Tensor result) {
    rows.maximumBackward(source, index, output, gradient, result);
  }

  @Override
  public void matmul(
      Tensor left, boolean transposeLeft, Tensor right, boolean transposeRight, Tensor result) {
    boolean ofWeights = transposeLeft && !transposeRight;
    Format format =
        ofWeights
            ? backend.format(left.rows(), Math.min(left.width(), right.width())).backward()
            : Format.FLOAT32;
    if (left.size() == 0) {
      clear(result);
    } else if (ofWeights
        && format == Format.FLOAT32
        && Plans.suitsSgemm(left.rows(), left.width(), right.width())) {
      require(left.rows() == right.rows(), "a product");
      require(Rows.fits(result, left.width(), right.width()), "a product");
      spare.reset();
      sumOuterProducts(left, right, result);
    } else {
      products.multiply(format, left, transposeLeft, right, transposeRight, result);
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
    products.multiplyEach(left, transposeLeft, right, transposeRight, depth, result);
  }

  @Override
  public void logMatmul(boolean maximum, Tensor source, Tensor matrix, Tensor result) {
    rows.logMatmul(maximum, source, matrix, result);
  }

  @Override
  public void logMatmulBackward(
      Tensor source, Tensor matrix, Tensor output, Tensor gradient, Tensor sum, Tensor result) {
    rows.logMatmulBackward(source, matrix, output, gradient, sum, result);
  }

  @Override
  public void attend(Heads heads, Tensor result) {
    attention.run(heads, null, null, null, result);
  }

  @Override
  public void attendBackward(
      Heads heads, Tensor gradient, Tensor keySum, Tensor valueSum, Tensor result) {
    attention.run(heads, gradient, keySum, valueSum, result);
  }

  /** A weight's gradient on oneDNN. A long one is summed by halves, to bound its error. */
  private void sumOuterProducts(Tensor left, Tensor right, Tensor result) {
    int tokens = left.rows();
    if (tokens > LONGEST_SUM) {
      int half = tokens / 2 / 256 * 256;
      sumOuterProducts(left.slice(0, half), right.slice(0, half), result);
      Arena.Mark mark = spare.mark();
      Tensor rest = spare.like(result);
      sumOuterProducts(left.slice(half, tokens - half), right.slice(half, tokens - half), rest);
      accumulate(rest, result);
      spare.rewind(mark);
    } else {
      Sgemm.run(threads, left, right, result);
    }
  }

  @Override
  public void project(Tensor source, Matrix matrix, Tensor bias, boolean adds, Tensor result) {
    project(source, (CpuMatrix) matrix, false, bias, adds, result);
  }

  @Override
  public void projectBackward(Tensor gradient, Matrix matrix, Tensor result) {
    project(gradient, (CpuMatrix) matrix, true, null, false, result);
  }

  private void project(
      Tensor source, CpuMatrix matrix, boolean backward, Tensor bias, boolean adds, Tensor result) {
    Tensor in = backward ? result : source;
    Tensor out = backward ? source : result;
    require(Rows.fits(matrix.tensor(), out.width(), in.width()), "a product");
    require(source.rows() == result.rows(), "a product");
    require(bias == null || bias.size() == result.width(), "a product");
    products.project(source, matrix, backward, bias, adds, result);
  }

  @Override
  public void evaluate(Formula formula, Tensor[] sources, Tensor[] results) {
    formulas.run(formula, sources, results);
  }

  @Override
  public void reduce(boolean maximum, Tensor source, Tensor result) {
    rows.reduce(maximum, source, result);
  }

  @Override
  public void cumsum(boolean reversed, Tensor source, Tensor result) {
    rows.rowwise(Kind.CUMSUM, reversed ? 1 : 0, source, null, result);
  }

  @Override
  public void sort(Tensor source, Tensor gradient, Tensor result) {
    rows.rowwise(Kind.SORT, 0, source, gradient, result);
  }

  @Override
  public void accumulate(Tensor source, Tensor result) {
    if (source.size() == result.size()) {
      formulas.add(source, result);
    } else {
      rows.sum(source, result);
    }
  }

  @Override
  public void softmax(boolean logarithm, Tensor source, Tensor result) {
    rows.rowwise(Kind.SOFTMAX, logarithm ? 1 : 0, source, null, result);
  }

  @Override
  public void softmaxBackward(boolean logarithm, Tensor output, Tensor gradient, Tensor result) {
    rows.rowwise(Kind.SOFTMAX_BACKWARD, logarithm ? 1 : 0, output, gradient, result);
  }

  @Override
  public void normalize(Tensor source, float epsilon, Tensor result) {
    rows.rowwise(Kind.NORMALIZE, epsilon, source, null, result);
  }

  @Override
  public void normalizeBackward(Tensor source, float epsilon, Tensor gradient, Tensor result) {
    rows.rowwise(Kind.NORMALIZE_BACKWARD, epsilon, source, gradient, result);
  }

  @Override
  public void dropout(Tensor source, Mask mask, Tensor result) {
    rows.dropout(source, mask, result);
  }

  @Override
  public boolean fuses(Cell cell, List<Sweep.Run> runs, boolean training) {
    return fusesLayers(cell);
  }

  @Override
  public boolean fusesLayers(Cell cell) {
    return FusedSweeps.has(cell) && threads.plans.fuses(cell);
  }

  @Override
  public Sweep.Trace recur(Sweep sweep, Arena arena) {
    return sweeps.forward(sweep, arena);
  }

  @Override
  public void recurBackward(
      Sweep.Trace trace, Sweep.Side gradient, Arena arena, Sweep.Side in, List<Tensor> parameters) {
    sweeps.backward(trace, gradient, arena, in, parameters);
  }

  @Override
  public DoubleSupplier pickClasses(
      Tensor scores, Tensor classes, Tensor weights, float scale, Tensor gradient) {
    sumView.put(0, 0);
    rows.pickClasses(scores, classes, weights, scale, gradient, sum.address());
    return takeSum();
  }

  @Override
  public DoubleSupplier total(List<Tensor> sources, boolean squares) {
    sumView.put(0, 0);
    for (Tensor source : sources) {
      rows.total(source, squares, sum.address());
    }
    return takeSum();
  }

  private DoubleSupplier takeSum() {
    double value = sumView.get(0);
    return () -> value;
  }

  @Override
  public void update(Optimizer.Update update, List<Optimizer.Variable> variables) {
    Formula formula = Updates.formula(update);
    for (Optimizer.Variable variable : variables) {
      Tensor[] sources = Updates.sources(variable);
      formulas.run(formula, sources, Arrays.copyOf(sources, sources.length - 1));
    }
  }

  @Override
  public void close() {
    threads.close();
    sweeps.close();
    shrink();
    sum.release().run();
  }
}
