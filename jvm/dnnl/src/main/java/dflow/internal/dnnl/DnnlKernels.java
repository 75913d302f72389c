package dflow.internal.dnnl;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Arithmetic;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Loss;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.List;

/** Sends each operation to a oneDNN primitive or, where there is none, to a loop. */
final class DnnlKernels implements Kernels {
  private final Primitives primitives;
  private final OpenMp threads;
  private final Sweeper sweeper;
  private final Tiles tiles = new Tiles();

  DnnlKernels(Primitives primitives, OpenMp threads) {
    this.primitives = primitives;
    this.threads = threads;
    sweeper = new Sweeper(primitives);
  }

  @Override
  public void begin() {
    threads.enter();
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
    Rows.scatter(tiles, source, index, result);
  }

  @Override
  public void maximum(Tensor source, int[] index, Tensor result) {
    Rows.maximum(tiles, source, index, result);
  }

  @Override
  public void maximumBackward(
      Tensor source, int[] index, Tensor output, Tensor gradient, Tensor result) {
    Rows.maximumBackward(tiles, source, index, output, gradient, result);
  }

  @Override
  public void matmul(
      Tensor left,
      boolean transposeLeft,
      Tensor right,
      boolean transposeRight,
      Tensor bias,
      Tensor result) {
    if (left.size() == 0) {
      clear(result);
    } else {
      new Matmul(transposeLeft, transposeRight).run(primitives, left, right, result);
    }
    if (bias != null) {
      combine(Arithmetic.ADD, result, bias, result);
    }
  }

  @Override
  public void combine(Arithmetic operation, Tensor left, Tensor right, Tensor result) {
    Elementwise.combine(tiles, operation, left, right, result);
  }

  @Override
  public void accumulate(Tensor source, Tensor result) {
    Elementwise.accumulate(tiles, source, result);
  }

  @Override
  public void activate(Activation activation, Tensor source, Tensor result) {
    Activate.run(primitives, activation, source, result);
  }

  @Override
  public void activateBackward(
      Activation activation, Tensor source, Tensor output, Tensor gradient, Tensor result) {
    Activate.run(primitives, activation, source, output, gradient, result);
  }

  @Override
  public void normalize(Tensor source, float epsilon, Tensor result) {
    Normalization.forward(tiles, source, epsilon, result);
  }

  @Override
  public void normalizeBackward(Tensor source, float epsilon, Tensor gradient, Tensor result) {
    Normalization.backward(tiles, source, epsilon, gradient, result);
  }

  @Override
  public void dropout(Tensor source, Mask mask, Tensor result) {
    Elementwise.dropout(tiles, source, mask, result);
  }

  @Override
  public Sweep.Trace recur(Sweep sweep, Arena arena) {
    return sweeper.forward(sweep, arena);
  }

  @Override
  public void recurBackward(
      Sweep.Trace trace, Sweep.Side gradient, Arena arena, Sweep.Side in, List<Tensor> parameters) {
    sweeper.backward(trace, gradient, arena, in, parameters);
  }

  @Override
  public double loss(
      Loss loss, Tensor scores, Tensor targets, Tensor weights, float scale, Tensor gradient) {
    return Losses.run(tiles, loss, scores, targets, weights, scale, gradient);
  }

  @Override
  public double sumOfSquares(Tensor source) {
    return Elementwise.sumOfSquares(tiles, source);
  }

  @Override
  public void update(
      Optimizer.Update update, Tensor gradient, List<Tensor> slots, Tensor parameter) {
    Updates.run(tiles, update, gradient, slots, parameter);
  }

  @Override
  public void close() {
    primitives.close();
  }
}
