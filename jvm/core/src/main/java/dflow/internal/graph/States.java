package dflow.internal.graph;

import dflow.internal.backend.Tensor;
import dflow.internal.graph.Program.StateEntry;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;

/** What one pass starts from and leaves behind. An entry is {@code [depth × rows, width]}. */
final class States {
  final Value[] first;
  final Value[] last;

  /** In decoding, by a name, all the keys or values so far of attention that has no window. */
  final Map<String, Signal> caches = new HashMap<>();

  private final Tape tape;
  private final List<StateEntry> entries;
  private final int rows;
  private final boolean tracked;

  /** The entry at a position, or null if it is not given. */
  private final IntFunction<Tensor> given;

  private final boolean[] wasGiven;

  private States(
      Tape tape, List<StateEntry> entries, int rows, boolean tracked, IntFunction<Tensor> given) {
    this.tape = tape;
    this.entries = entries;
    this.rows = rows;
    this.tracked = tracked;
    this.given = given;
    first = new Value[entries.size()];
    last = new Value[first.length];
    wasGiven = new boolean[first.length];
  }

  /** With no entry given. */
  static States blank(Tape tape, List<StateEntry> entries, int rows) {
    return new States(tape, entries, rows, false, position -> null);
  }

  /** From a feed. */
  static States of(Tape tape, List<StateEntry> entries, Shard shard, boolean tracked) {
    IntFunction<Tensor> given =
        shard.resident() != null
            ? shard.resident().state()::get
            : position ->
                upload(tape, shard, shard.feed().state().get(position), entries.get(position));
    return new States(tape, entries, shard.rows(), tracked, given);
  }

  private static Tensor upload(Tape tape, Shard shard, FloatBuffer values, StateEntry entry) {
    if (values == null) {
      return null;
    }
    int rows = shard.rows();
    Tensor tensor = tape.workspace().arena().allocate((long) entry.depth() * rows, entry.width());
    for (int depth = 0; depth < entry.depth(); depth++) {
      FloatBuffer slice = shard.state(values, depth, entry.width());
      tape.workspace().kernels().upload(slice, tensor.slice(depth * rows, rows));
    }
    return tensor;
  }

  /** For a later pass, each of whose rows goes on from one of this one's. */
  States continued(Tape later, int[] parents) {
    IntFunction<Tensor> chosen =
        position -> {
          int[] index =
              new int[Tensor.checkSize((long) entries.get(position).depth() * parents.length)];
          Arrays.setAll(index, at -> at / parents.length * rows + parents[at % parents.length]);
          return Movement.gather(later, last[position], index).tensor();
        };
    States next = new States(later, entries, parents.length, false, chosen);
    caches.forEach((name, cache) -> next.caches.put(name, cache.select(later, parents)));
    return next;
  }

  /** Makes a first entry: the given one, else {@code initial} if any, else zeros. */
  Value start(int position, Value initial) {
    Tensor tensor = given.apply(position);
    wasGiven[position] = tensor != null;
    if (tensor == null && initial != null) {
      return first[position] = Movement.distinct(tape, initial);
    } else if (tensor == null) {
      StateEntry entry = entries.get(position);
      tensor = tape.workspace().zeros((long) entry.depth() * rows, entry.width());
    }
    return first[position] = tape.leaf(tensor, tracked);
  }

  /** Whether {@link #start} found the entry given. */
  boolean wasGiven(int position) {
    return wasGiven[position];
  }
}
