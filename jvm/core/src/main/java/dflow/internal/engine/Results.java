package dflow.internal.engine;

import dflow.ShapeException;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Program;
import dflow.internal.graph.Signal;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleSupplier;
import java.util.function.Function;
import java.util.function.IntConsumer;
import java.util.function.Supplier;

/**
 * The host's view of one call, whose rows were shared among some passes. What is read arrives by
 * the end of the call, or at {@link #await}, so that a GPU is waited for once.
 */
public final class Results {
  /** Below this many values, copying them takes less time than starting the other threads. */
  private static final int SHARED_COPY = 1 << 14;

  /** The two sums of one output's loss, which is their ratio. */
  public record Score(double weightedLoss, double weight) {}

  private final Workers workers;
  private final Pass[] passes;
  private final List<Supplier<Score>> scores = new ArrayList<>();
  private final Tensor[] gradients;

  Results(Workers workers, Pass... passes) {
    this.workers = workers;
    this.passes = passes;
    gradients = new Tensor[passes[0].program().parameters().size()];
  }

  /** An output's length in each row, or null if it is not a sequence. */
  public int[] lengths(int output) {
    if (passes[0].output(output).packing() == null) {
      return null;
    }
    int[] lengths = new int[passes[0].shard().feed().rows()];
    for (Pass pass : passes) {
      int[] own = pass.output(output).packing().lengths();
      System.arraycopy(own, 0, lengths, pass.shard().first(), own.length);
    }
    return lengths;
  }

  /** The number of values in an output. */
  public int size(int output) {
    Signal first = passes[0].output(output);
    return Tensor.checkSize((long) rowsBefore(passes.length, output) * first.value().width());
  }

  /** Copies an output, with its rows one after another. */
  public void readOutput(int output, FloatBuffer into) {
    checkRoom(size(output), into);
    fill(into, number -> readOutput(number, output, into));
  }

  /** Has each pass copy its part. */
  private void fill(FloatBuffer into, IntConsumer copy) {
    if (into.limit() >= SHARED_COPY) {
      workers.each(copy);
    } else {
      for (int number = 0; number < passes.length; number++) {
        copy.accept(number);
      }
    }
  }

  private void readOutput(int number, int output, FloatBuffer into) {
    Signal signal = passes[number].output(output);
    FloatBuffer part = part(number, output, into, signal.value().width());
    if (signal.packing() == null || signal.packing().fromRows().identity()) {
      kernelsOf(passes[number]).download(signal.value().tensor(), part);
    } else {
      readRows(passes[number], signal, signal.packing().fromRows().inverseIndex(), part);
    }
  }

  /** Copies an output of sequences, with each row padded with zeros to so many steps. */
  public void readPadded(int output, int steps, FloatBuffer into) {
    int width = passes[0].output(output).value().width();
    checkRoom((long) passes[0].shard().feed().rows() * steps * width, into);
    fill(
        into,
        number -> {
          Pass pass = passes[number];
          int[] index = pass.output(output).packing().padded(steps);
          FloatBuffer part = into.slice(pass.shard().first() * steps * width, index.length * width);
          readRows(pass, pass.output(output), index, part);
        });
  }

  private static void readRows(Pass pass, Signal signal, int[] index, FloatBuffer into) {
    Tensor source = signal.value().tensor();
    Tensor view = kernelsOf(pass).view(into, source.width());
    Tensor rows =
        view == null
            ? pass.tape().workspace().arena().allocate(index.length, source.width())
            : view;
    kernelsOf(pass).gather(source, index, rows);
    if (view == null) {
      kernelsOf(pass).download(rows, into);
    }
  }

  /** Copies an entry of the last state. */
  public void readState(int entry, FloatBuffer into) {
    readState(entry, into, pass -> pass.lastState(entry).tensor());
  }

  /** Copies the gradient of an entry of the first state. */
  public void readStateGradient(int entry, FloatBuffer into) {
    readState(entry, into, pass -> pass.tape().gradientOf(pass.firstState(entry)));
  }

  private void readState(int entry, FloatBuffer into, Function<Pass, Tensor> source) {
    Program.StateEntry shape = passes[0].program().states().get(entry);
    checkRoom((long) shape.depth() * passes[0].shard().feed().rows() * shape.width(), into);
    fill(
        into,
        number -> {
          Pass pass = passes[number];
          int rows = pass.shard().rows();
          Tensor tensor = source.apply(pass);
          for (int depth = 0; depth < shape.depth(); depth++) {
            FloatBuffer part = pass.shard().state(into, depth, shape.width());
            kernelsOf(pass).download(tensor.slice(depth * rows, rows), part);
          }
        });
  }

  /** Copies a parameter's gradient. */
  public void readParameterGradient(int parameter, FloatBuffer into) {
    Tensor gradient = gradient(parameter);
    checkRoom(gradient.size(), into);
    kernels().download(gradient, into);
  }

  /** Copies the gradient of an input of numbers. Only a pullback, which is one pass, has any. */
  public void readInputGradient(int input, FloatBuffer into) {
    Tensor gradient = passes[0].tape().gradientOf(passes[0].input(input));
    checkRoom(gradient.size(), into);
    kernels().download(gradient, into);
  }

  /** Completes the reads so far, for a reader that uses their values itself. */
  public void await() {
    for (Pass pass : passes) {
      kernelsOf(pass).await();
    }
  }

  /** Each output's loss, if the call was scored. It waits, so it is best read last. */
  public List<Score> scores() {
    return scores.stream().map(Supplier::get).toList();
  }

  /** The operations that use every thread of the call. */
  Kernels kernels() {
    return workers.kernels();
  }

  /** A parameter's gradient, summed over the passes in a fixed order. */
  Tensor gradient(int parameter) {
    if (gradients[parameter] == null) {
      Tensor sum = passes[0].tape().gradientOf(passes[0].parameter(parameter));
      for (Pass pass : Arrays.asList(passes).subList(1, passes.length)) {
        kernels().accumulate(pass.tape().gradientOf(pass.parameter(parameter)), sum);
      }
      gradients[parameter] = sum;
    }
    return gradients[parameter];
  }

  /** Finds each output's loss, and the total's gradient for whatever is tracked. */
  void score(List<Target> targets) {
    double[] weights = new double[targets.size()];
    for (int output = 0; output < weights.length; output++) {
      weights[output] = targets.get(output).totalWeight(rowsBefore(passes.length, output));
    }
    DoubleSupplier[][] sums = new DoubleSupplier[weights.length][passes.length];
    workers.each(
        number -> {
          for (int output = 0; output < weights.length; output++) {
            int before = rowsBefore(number, output);
            sums[output][number] =
                OutputGradients.score(
                    passes[number], output, targets.get(output), before, weights[output]);
          }
          passes[number].tape().backward();
        });
    for (int output = 0; output < weights.length; output++) {
      List<DoubleSupplier> parts = List.of(sums[output]);
      double weight = weights[output];
      scores.add(
          () -> new Score(parts.stream().mapToDouble(DoubleSupplier::getAsDouble).sum(), weight));
    }
  }

  /** One pass's part of values that go with an output. */
  private FloatBuffer part(int number, int output, FloatBuffer values, int width) {
    int rows = passes[number].output(output).value().rows();
    return values.slice(rowsBefore(number, output) * width, rows * width);
  }

  /** How many steps or vectors of an output the first passes made. */
  private int rowsBefore(int number, int output) {
    long rows = 0;
    for (int earlier = 0; earlier < number; earlier++) {
      rows += passes[earlier].output(output).value().rows();
    }
    return Tensor.checkSize(rows);
  }

  private static Kernels kernelsOf(Pass pass) {
    return pass.tape().workspace().kernels();
  }

  private static void checkRoom(long size, FloatBuffer into) {
    if (into.limit() != size) {
      throw new ShapeException("Expected room for %d values, got %d.", size, into.limit());
    }
  }
}
