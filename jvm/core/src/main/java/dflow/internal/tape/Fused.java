package dflow.internal.tape;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Tensor;
import java.util.List;

/**
 * Many elementwise operations as one. Its gradient rule is another formula, which computes the
 * forward values again rather than have them stored.
 */
public final class Fused {
  private final Formula forward;
  private final Formula backward;
  private final int resultCount;

  /** For each source, how many of its columns are read. */
  private final int[] columnsRead;

  /** The operation that gives these terms of an algebra with that many sources. */
  public Fused(Algebra algebra, int sources, List<Integer> results) {
    forward = algebra.writing(results.stream().mapToInt(Integer::intValue).toArray());
    List<Algebra.Write> gradients = algebra.gradients(results, sources);
    backward = algebra.compile(gradients);
    resultCount = results.size();
    columnsRead = new int[sources];
    for (Algebra.Write write : gradients) {
      columnsRead[write.result()] += algebra.width();
    }
  }

  /** The results, from sources with equally many rows. */
  public Value[] apply(Tape tape, Value[] sources) {
    Tensor[] read = new Tensor[sources.length];
    boolean track = false;
    for (int index = 0; index < sources.length; index++) {
      read[index] = sources[index].tensor;
      track |= sources[index].tracked;
    }
    Tensor[] written = new Tensor[resultCount];
    Value[] results = new Value[resultCount];
    for (int index = 0; index < resultCount; index++) {
      written[index] = tape.arena().allocate(sources[0].rows(), forward.width());
      results[index] = tape.leaf(written[index], track);
    }
    tape.kernels().evaluate(forward, read, written);
    if (track) {
      tape.record(() -> backward(tape, sources, results));
    }
    return results;
  }

  private void backward(Tape tape, Value[] sources, Value[] results) {
    Tensor[] read = new Tensor[sources.length + resultCount];
    Tensor[] written = new Tensor[sources.length];
    for (int index = 0; index < resultCount; index++) {
      read[sources.length + index] = tape.gradientOf(results[index]);
    }
    for (int index = 0; index < sources.length; index++) {
      read[index] = sources[index].tensor;
      written[index] = tape.room(sources[index]);
      if (columnsRead[index] < sources[index].width()) {
        tape.kernels().clear(written[index]);
      }
    }
    tape.kernels().evaluate(backward, read, written);
    for (int index = 0; index < sources.length; index++) {
      tape.contribute(sources[index], written[index]);
    }
  }
}
