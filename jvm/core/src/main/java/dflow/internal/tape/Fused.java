package dflow.internal.tape;

import dflow.internal.backend.Arena;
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
   * The gradient rule for one choice of which sources are tracked, and which have a gradient so
   * far.
   *
   * @param sources those that get a gradient, in the order of the formula's results
   * @param columns how many columns of each it writes
   */
  record Backward(Formula formula, int[] sources, int[] columns) {}

  private final Algebra algebra;
  private final List<Integer> results;
  final Formula forward;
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
    boolean reached = false;
    for (Value value : values) {
      reached |= value.gradient != null;
    }
    if (!reached) {
      return;
    }
    int rows = values[0].rows();
    int count = sources.length;
    Tensor[] read = new Tensor[2 * count + values.length];
    for (int index = 0; index < values.length; index++) {
      read[count + index] = tape.gradientOf(values[index]);
    }
    BitSet choice = new BitSet();
    for (int index = 0; index < count; index++) {
      read[index] = sources[index].tensor;
      choice.set(index, sources[index].tracked);
      choice.set(count + index, sources[index].gradient != null && fits(sources, index, rows));
    }
    Backward rule = rule(choice, count);
    Tensor[] written = new Tensor[rule.sources.length];
    Tensor[] sums = new Tensor[written.length];
    for (int index = 0; index < written.length; index++) {
      int number = rule.sources[index];
      Value source = sources[number];
      if (choice.get(count + number)) {
        written[index] = read[count + values.length + number] = tape.addingTo(source);
      } else if (fits(sources, number, rows)) {
        written[index] = source.gradient = blank(tape, tape.room(source), rule.columns[index]);
      } else {
        sums[index] = tape.addingTo(source);
      }
    }
    // What is only summed goes in memory that the next rule will find still in cache.
    Arena.Mark mark = tape.arena().mark();
    for (int index = 0; index < written.length; index++) {
      if (sums[index] != null) {
        int width = Math.max(sums[index].width(), forward.width());
        written[index] = blank(tape, tape.arena().allocate(rows, width), rule.columns[index]);
      }
    }
    if (written.length > 0) {
      tape.kernels().evaluate(rule.formula, read, written);
    }
    for (int index = 0; index < written.length; index++) {
      if (sums[index] != null) {
        tape.kernels().accumulate(written[index], sums[index]);
      }
    }
    tape.arena().rewind(mark);
  }

  /**
   * Whether a formula can write a source's gradient itself: it is not repeated, nor given twice.
   */
  private boolean fits(Value[] sources, int index, int rows) {
    Value source = sources[index];
    for (int other = 0; other < sources.length; other++) {
      if (other != index && sources[other] == source) {
        return false;
      }
    }
    return source.rows() == rows && source.width() >= forward.width();
  }

  /** The tensor, cleared unless all its columns will be written. */
  static Tensor blank(Tape tape, Tensor tensor, int columns) {
    if (columns < tensor.width()) {
      tape.kernels().clear(tensor);
    }
    return tensor;
  }

  /** The bits of the choice are set for each source that is tracked, and then that is added to. */
  Backward rule(BitSet choice, int count) {
    return rules.computeIfAbsent(choice, fresh -> derive(fresh, count));
  }

  /** The rule reads the sources, the results' gradients, and then the gradients that it adds to. */
  private synchronized Backward derive(BitSet choice, int count) {
    List<Algebra.Write> writes = new ArrayList<>();
    List<Integer> sources = new ArrayList<>();
    int[] columns = new int[count];
    for (Algebra.Write write : algebra.gradients(results, count)) {
      int source = write.result();
      if (choice.get(source)) {
        if (!sources.contains(source)) {
          sources.add(source);
        }
        int term = write.term();
        if (choice.get(count + source)) {
          int before = algebra.read(count + results.size() + source, write.column());
          term = algebra.apply("add", before, term);
        }
        writes.add(new Algebra.Write(term, sources.indexOf(source), write.column()));
        columns[sources.indexOf(source)] += algebra.width();
      }
    }
    int[] numbers = sources.stream().mapToInt(Integer::intValue).toArray();
    return new Backward(algebra.compile(writes), numbers, columns);
  }
}
