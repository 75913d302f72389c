package dflow.internal.cudnn;

import static org.bytedeco.cuda.global.cudart.cudaMemcpyDeviceToDevice;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Sweep.Purpose;
import dflow.internal.backend.Sweep.Run;
import dflow.internal.backend.Sweep.Side;
import dflow.internal.backend.Tensor;
import dflow.internal.cudnn.Rnn.Buffer;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.function.UnaryOperator;

/**
 * Runs a sweep as one call of cuDNN, whose packed layout is the engine's. cuDNN refuses a length of
 * 0, so those rows, which come last, are left out and their state is passed through.
 */
final class CudnnSweeps {
  /** In bytes: what cudaMalloc gives, and so what cuDNN's own buffers usually have. */
  private static final int ALIGNMENT = 256;

  /** {@code in} and {@code out} are as cuDNN saw them. With no lengths, it was not called. */
  private record Trace(
      Sweep sweep,
      int[] lengths,
      Algorithm algorithm,
      Side in,
      Side out,
      WeightSpace weights,
      Buffer reserve)
      implements Sweep.Trace {}

  /** What cuDNN's consent to an algorithm may depend on. */
  private record Request(Cell cell, int directions, int rows, Purpose purpose) {}

  private final Kernels kernels;
  private final Launcher launcher;
  private final Transfers transfers;
  private final Stream stream;
  private final Rnn rnn;
  private final Scratch scratch;
  private final Set<Request> declined = new HashSet<>();

  CudnnSweeps(
      Kernels kernels,
      Launcher launcher,
      Transfers transfers,
      Stream stream,
      Rnn rnn,
      Scratch scratch) {
    this.kernels = kernels;
    this.launcher = launcher;
    this.transfers = transfers;
    this.stream = stream;
    this.rnn = rnn;
    this.scratch = scratch;
  }

  Sweep.Trace forward(Sweep sweep, Arena arena) {
    int[] lengths = lengths(sweep.runs());
    if (lengths.length == 0) {
      copyState(sweep.in(), sweep.out());
      return new Trace(sweep, lengths, null, null, null, null, null);
    }
    Algorithm preferred = Algorithm.preferred(sweep);
    Request request =
        new Request(sweep.weights().cell(), sweep.directions(), lengths.length, sweep.purpose());
    if (preferred != Algorithm.STANDARD && !declined.contains(request)) {
      try {
        return forward(sweep, lengths, preferred, arena);
      } catch (Status.Declined refusal) {
        declined.add(request);
      }
    }
    return forward(sweep, lengths, Algorithm.STANDARD, arena);
  }

  private Trace forward(Sweep sweep, int[] lengths, Algorithm algorithm, Arena arena) {
    rnn.describe(sweep, lengths, algorithm);
    WeightSpace weights = ((CudnnCell) sweep.weights()).space(sweep, rnn, stream, transfers);
    Rnn.Needs needs = rnn.needs();
    Buffer work = work(needs);
    Buffer reserve = buffer(sweep.purpose() == Purpose.INFERENCE ? 0 : needs.reserve(), arena);
    LiveRows live = new LiveRows(sweep, lengths.length, arena);
    Side in = live.select(sweep.in());
    Side out = live.room(sweep.out());
    String kind = sweep.weights().cell().kind().name().toLowerCase(Locale.ROOT);
    launcher.run(kind, algorithm.label, () -> rnn.forward(in, out, weights, work, reserve));
    live.merge(out, sweep.in(), sweep.out());
    return new Trace(sweep, lengths, algorithm, in, out, weights, reserve);
  }

  void backward(
      Sweep.Trace kept, Side gradient, Arena arena, Side result, List<Tensor> parameters) {
    Trace trace = (Trace) kept;
    if (trace.lengths.length == 0) {
      copyState(gradient, result);
      parameters.forEach(kernels::clear);
      return;
    }
    rnn.describe(trace.sweep, trace.lengths, trace.algorithm);
    Buffer work = work(rnn.needs());
    Buffer reserve = trace.reserve;
    if (trace.sweep.purpose() == Purpose.MANY_GRADIENTS && reserve.bytes() > 0) {
      reserve = buffer(reserve.bytes(), arena);
    }
    LiveRows live = new LiveRows(trace.sweep, trace.lengths.length, arena);
    Side found = live.room(result);
    Side given = live.select(gradient);
    Buffer sums = buffer(trace.weights.bytes, arena);
    transfers.flush();
    if (reserve != trace.reserve) {
      stream.copy(
          trace.reserve.address(), reserve.bytes(), cudaMemcpyDeviceToDevice, reserve.address());
    }
    stream.clear(sums.address(), sums.bytes());
    rnn.backwardData(trace.in, trace.out, given, found, trace.weights, work, reserve);
    rnn.backwardWeights(trace.in, trace.out, sums, work, reserve);
    trace.weights.unpack(sums.address(), parameters, transfers);
    live.merge(found, gradient, result);
  }

  /** The length of each sequence that has any steps, longest first. */
  private static int[] lengths(List<Run> runs) {
    int[] lengths = new int[runs.isEmpty() ? 0 : runs.get(0).rows()];
    for (Run run : runs) {
      for (int row = 0; row < run.rows(); row++) {
        lengths[row] += run.steps();
      }
    }
    return lengths;
  }

  private Buffer work(Rnn.Needs needs) {
    return new Buffer(scratch.reserve(needs.work()), needs.work());
  }

  private static Buffer buffer(long bytes, Arena arena) {
    if (bytes == 0) {
      return new Buffer(0, 0);
    }
    long start = arena.allocateOpaque((bytes + ALIGNMENT) / Float.BYTES);
    return new Buffer((start + ALIGNMENT - 1) & -ALIGNMENT, bytes);
  }

  private void copyState(Side source, Side result) {
    kernels.copy(source.hidden(), result.hidden());
    if (source.memory() != null) {
      kernels.copy(source.memory(), result.memory());
    }
  }

  /** Moves between states of all rows and of those with any steps, which are usually the same. */
  private final class LiveRows {
    private final int depth;
    private final int rows;
    private final boolean all;
    private final Arena arena;

    LiveRows(Sweep sweep, int rows, Arena arena) {
      depth = sweep.cells().size();
      this.rows = rows;
      all = depth * rows == sweep.in().hidden().rows();
      this.arena = arena;
    }

    /** Where cuDNN may write a side. */
    Side room(Side whole) {
      return all ? whole : map(whole, state -> arena.allocate(depth * rows, state.width()));
    }

    /** What cuDNN may read of a side. */
    Side select(Side whole) {
      Side part = room(whole);
      if (!all) {
        copyLive(whole, part);
      }
      return part;
    }

    /** Completes a result from what cuDNN wrote in its {@link #room}, and the other rows' state. */
    void merge(Side part, Side others, Side result) {
      if (!all) {
        copyState(others, result);
        copyLive(part, result);
      }
    }

    private void copyLive(Side source, Side result) {
      copyLive(source.hidden(), result.hidden());
      if (source.memory() != null) {
        copyLive(source.memory(), result.memory());
      }
    }

    /** Seen with one row for each cell, a state's live rows are its first columns. */
    private void copyLive(Tensor source, Tensor result) {
      Tensor from = source.reshape(source.size() / depth);
      kernels.copyColumns(from, 0, rows * source.width(), 0, result.reshape(result.size() / depth));
    }

    private static Side map(Side side, UnaryOperator<Tensor> state) {
      Tensor memory = side.memory() == null ? null : state.apply(side.memory());
      return new Side(side.sequence(), state.apply(side.hidden()), memory);
    }
  }
}
