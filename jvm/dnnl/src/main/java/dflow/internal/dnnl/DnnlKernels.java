package dflow.internal.dnnl;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Formula;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Loss;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleSupplier;
import java.util.function.IntConsumer;

/** Sends each operation to a oneDNN primitive or, where there is none, to a loop. */
final class DnnlKernels implements Kernels {
  /** The values in one thread's share of a long loop. */
  private static final int CHUNK = 1 << 16;

  /** Below this size, handing work to another core costs more than it saves. */
  private static final int SHARED_VALUES = 1 << 14;

  final Products products;
  private final Primitives primitives;
  private final OpenMp threads;
  private final Sweeper sweeper;
  private final Precision precision;

  DnnlKernels(DnnlBackend backend, int threadCount, Precision precision) {
    primitives = new Primitives(backend, backend.engine());
    threads = new OpenMp(threadCount);
    this.precision = precision;
    products = new Products(primitives, threads, precision, new Arena(backend));
    sweeper = new Sweeper(primitives, threads);
  }

  @Override
  public void listen(Listener listener) {
    primitives.listen(listener);
  }

  @Override
  public void begin() {}

  @Override
  public void forEach(int tasks, IntConsumer task) {
    threads.forEach(tasks, task);
  }

  @Override
  public void end() {
    threads.leave();
  }

  @Override
  public void upload(FloatBuffer source, Tensor result) {
    result.block().host().put(result.offset(), source, 0, result.size());
  }

  @Override
  public void download(Tensor source, FloatBuffer result) {
    result.put(0, source.block().host(), source.offset(), source.size());
  }

  @Override
  public void clear(Tensor result) {
    Rows.clear(result);
  }

  @Override
  public void copyColumns(
      Tensor source, int sourceStart, int count, int resultStart, Tensor result) {
    Rows.copyColumns(source, sourceStart, count, resultStart, result);
  }

  @Override
  public void gather(Tensor source, int[] index, Tensor result) {
    Rows.gather(source, index, result);
  }

  @Override
  public void scatter(Tensor source, int[] index, Tensor result) {
    Rows.scatter(source, index, result);
  }

  @Override
  public void maximum(Tensor source, int[] index, Tensor result) {
    Rows.maximum(source, index, result);
  }

  @Override
  public void maximumBackward(
      Tensor source, int[] index, Tensor output, Tensor gradient, Tensor result) {
    Rows.maximumBackward(source, index, output, gradient, result);
  }

  @Override
  public void matmul(
      Tensor left, boolean transposeLeft, Tensor right, boolean transposeRight, Tensor result) {
    if (left.size() == 0) {
      clear(result);
    } else {
      products.multiply(left, transposeLeft, right, transposeRight, result);
    }
  }

  @Override
  public void project(Tensor source, Matrix matrix, Tensor bias, boolean adds, Tensor result) {
    products.project(source, (DnnlMatrix) matrix, false, bias, adds, result);
  }

  @Override
  public void projectBackward(Tensor gradient, Matrix matrix, Tensor result) {
    products.project(gradient, (DnnlMatrix) matrix, true, null, false, result);
  }

  @Override
  public void evaluate(Formula formula, Tensor[] sources, Tensor[] results) {
    int rows = sources[0].rows();
    int tasks = (int) Math.min(rows, (long) rows * formula.width() * 2 / SHARED_VALUES);
    if (!threads.helps(tasks > 1)) {
      Formulas.run(formula, sources, results, 0, rows);
      return;
    }
    int each = (rows + tasks - 1) / tasks;
    threads.forEach(
        tasks,
        number ->
            Formulas.run(
                formula, sources, results, number * each, Math.min(rows, (number + 1) * each)));
  }

  @Override
  public void combine(Arithmetic operation, Tensor left, Tensor right, Tensor result) {
    Elementwise.combine(operation, left, right, result);
  }

  @Override
  public void accumulate(Tensor source, Tensor result) {
    if (source.size() == result.size() && threads.helps(source.size() > CHUNK)) {
      threads.forEach(
          chunks(source),
          number -> Elementwise.accumulate(chunk(source, number), chunk(result, number)));
    } else {
      Elementwise.accumulate(source, result);
    }
  }

  @Override
  public void activate(Activation activation, Tensor source, Tensor result) {
    if (activation.kind() == Activation.Kind.SOFTPLUS) {
      Elementwise.softplus(source, result);
      return;
    }
    threads.share(source.size() >= SHARED_VALUES);
    Activate.run(primitives, activation, source, result);
  }

  @Override
  public void activateBackward(
      Activation activation, Tensor source, Tensor output, Tensor gradient, Tensor result) {
    threads.share(source.size() >= SHARED_VALUES);
    Activate.run(primitives, activation, source, output, gradient, result);
  }

  @Override
  public void normalize(Tensor source, float epsilon, Tensor result) {
    Normalization.forward(source, epsilon, result);
  }

  @Override
  public void normalizeBackward(Tensor source, float epsilon, Tensor gradient, Tensor result) {
    Normalization.backward(source, epsilon, gradient, result);
  }

  @Override
  public void dropout(Tensor source, Mask mask, Tensor result) {
    Elementwise.dropout(source, mask, result);
  }

  @Override
  public boolean fuses(Cell cell, List<Sweep.Run> runs, boolean training) {
    return precision == Precision.FLOAT32 && Plans.fuses(cell, runs, training);
  }

  @Override
  public Sweep.Trace recur(Sweep sweep, Arena arena) {
    threads.share(true);
    return sweeper.forward(sweep, arena);
  }

  @Override
  public void recurBackward(
      Sweep.Trace trace, Sweep.Side gradient, Arena arena, Sweep.Side in, List<Tensor> parameters) {
    threads.share(true);
    sweeper.backward(trace, gradient, arena, in, parameters);
  }

  @Override
  public DoubleSupplier loss(
      Loss loss, Tensor scores, Tensor targets, Tensor weights, float scale, Tensor gradient) {
    double sum = Losses.run(loss, scores, targets, weights, scale, gradient);
    return () -> sum;
  }

  @Override
  public DoubleSupplier sumOfSquares(List<Tensor> sources) {
    double sum = sources.stream().mapToDouble(this::sumOfSquares).reduce(0, Double::sum);
    return () -> sum;
  }

  private double sumOfSquares(Tensor source) {
    double[] sums = new double[chunks(source)];
    threads.forEach(
        sums.length, number -> sums[number] = Elementwise.sumOfSquares(chunk(source, number)));
    return Arrays.stream(sums).sum();
  }

  @Override
  public void update(Optimizer.Update update, List<Optimizer.Variable> variables) {
    variables.forEach(each -> update(update, each.gradient(), each.slots(), each.parameter()));
  }

  private void update(
      Optimizer.Update update, Tensor gradient, List<Tensor> slots, Tensor parameter) {
    threads.forEach(
        chunks(parameter),
        number ->
            Updates.run(
                update,
                chunk(gradient, number),
                slots.stream().map(slot -> chunk(slot, number)).toList(),
                chunk(parameter, number)));
  }

  /** The cuts do not depend on the number of threads, so neither does the result. */
  private static int chunks(Tensor whole) {
    return (whole.size() + CHUNK - 1) / CHUNK;
  }

  private static Tensor chunk(Tensor whole, int number) {
    return whole.reshape(1).slice(number * CHUNK, Math.min(CHUNK, whole.size() - number * CHUNK));
  }

  @Override
  public void close() {
    products.close();
    primitives.close();
  }
}
