package dflow.internal.tape;

import dflow.internal.backend.Formula;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Many elementwise operations as one. Its gradient rule is another formula, which computes the
 * forward values again rather than have them stored.
 */
public final class Fused {
  /**
   * The gradient rule for one choice of tracked sources.
   *
   * @param sources those that get a gradient, in the order of the formula's results
   * @param columns how many columns of each it writes
   */
  private record Backward(Formula formula, int[] sources, int[] columns) {}

  private final Algebra algebra;
  private final List<Integer> results;
  private final Formula forward;
  private final Map<BitSet, Backward> rules = new ConcurrentHashMap<>();

  /** The operation that gives these terms. It takes the algebra over. */
  public Fused(Algebra algebra, List<Integer> results) {
    this.algebra = algebra;
    this.results = results;
    int[] terms = new int[results.size()];
    for (int index = 0; index < terms.length; index++) {
      terms[index] = results.get(index);
    }
    forward = algebra.writing(terms);
  }

  /** The operation that gives one expression in x, y and z, on blocks of this width. */
  public static Fused of(int width, String expression) {
    Algebra algebra = new Algebra(width);
    return new Fused(algebra, List.of(algebra.of(expression)));
  }

  /** The results, with so many rows. A source of one row or of one column is repeated. */
  public Value[] apply(Tape tape, int rows, Value... sources) {
    Tensor[] read = new Tensor[sources.length];
    boolean track = false;
    for (int index = 0; index < sources.length; index++) {
      read[index] = sources[index].tensor;
      track |= sources[index].tracked;
    }
    Tensor[] written = new Tensor[results.size()];
    Value[] values = new Value[written.length];
    for (int index = 0; index < written.length; index++) {
      written[index] = tape.arena().allocate(rows, forward.width());
      values[index] = tape.leaf(written[index], track);
    }
    tape.kernels().evaluate(forward, read, written);
    if (track && rows > 0) {
      tape.record(() -> backward(tape, sources, values));
    }
    return values;
  }

  private void backward(Tape tape, Value[] sources, Value[] values) {
    Tensor[] read = new Tensor[sources.length + values.length];
    BitSet tracked = new BitSet();
    for (int index = 0; index < sources.length; index++) {
      read[index] = sources[index].tensor;
      tracked.set(index, sources[index].tracked);
    }
    boolean reached = false;
    for (Value value : values) {
      reached |= value.gradient != null;
    }
    Backward rule = rules.computeIfAbsent(tracked, fresh -> derive(fresh, sources.length));
    if (!reached || rule.sources.length == 0) {
      return;
    }
    for (int index = 0; index < values.length; index++) {
      read[sources.length + index] = tape.gradientOf(values[index]);
    }
    int rows = values[0].rows();
    Tensor[] written = new Tensor[rule.sources.length];
    for (int index = 0; index < written.length; index++) {
      Value source = sources[rule.sources[index]];
      int width = Math.max(source.width(), forward.width());
      boolean repeated = source.rows() != rows || source.width() != width;
      written[index] = repeated ? tape.arena().allocate(rows, width) : tape.room(source);
      if (rule.columns[index] < width) {
        tape.kernels().clear(written[index]);
      }
    }
    tape.kernels().evaluate(rule.formula, read, written);
    for (int index = 0; index < written.length; index++) {
      Value source = sources[rule.sources[index]];
      if (written[index].size() == source.tensor.size()) {
        tape.contribute(source, written[index]);
      } else {
        tape.kernels().accumulate(written[index], tape.addingTo(source));
      }
    }
  }

  private synchronized Backward derive(BitSet tracked, int count) {
    List<Algebra.Write> writes = new ArrayList<>();
    List<Integer> sources = new ArrayList<>();
    int[] columns = new int[count];
    for (Algebra.Write write : algebra.gradients(results, count)) {
      if (tracked.get(write.result())) {
        if (!sources.contains(write.result())) {
          sources.add(write.result());
        }
        int position = sources.indexOf(write.result());
        writes.add(new Algebra.Write(write.term(), position, write.column()));
        columns[position] += algebra.width();
      }
    }
    int[] numbers = sources.stream().mapToInt(Integer::intValue).toArray();
    return new Backward(algebra.compile(writes), numbers, columns);
  }
}
