package dflow.internal.tape;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** Records a gradient rule for each operation as it runs, and plays the rules backward. */
public final class Tape {
  private final List<Runnable> rules = new ArrayList<>();
  private final List<Value> tracked = new ArrayList<>();
  private final boolean repeatable;
  private Workspace workspace;
  private boolean guarded;

  /** Counts the rewinds. What an earlier play allocated is gone. */
  long play;

  /**
   * An empty tape.
   *
   * @param repeatable whether it may be played more than once
   */
  public Tape(Workspace workspace, boolean repeatable) {
    this.workspace = workspace;
    this.repeatable = repeatable;
  }

  /** Where operations run now. */
  public Workspace workspace() {
    return workspace;
  }

  /** Says whether the next operations may meet NaN that a where will pass over. */
  public void guard(boolean needed) {
    guarded = needed;
  }

  /** What {@link #guard} was last told. */
  public boolean guarded() {
    return guarded;
  }

  /** A value with no history, whose gradient is found if it is tracked. */
  public Value leaf(Tensor tensor, boolean track) {
    Value value = new Value(tensor, track);
    if (track) {
      tracked.add(value);
    }
    return value;
  }

  /** Forgets all gradients, and moves to the workspace of a new call. */
  public void rewind(Workspace next) {
    workspace = next;
    play++;
    for (Value value : tracked) {
      value.gradient = null;
      value.homeTaken = false;
      value.sum = null;
    }
  }

  /** Adds to a value's gradient. The tape takes the tensor over; null adds nothing. */
  public void contribute(Value value, Tensor gradient) {
    if (!value.tracked || gradient == null) {
      return;
    }
    if (value.gradient == null) {
      value.gradient = gradient;
    } else {
      kernels().accumulate(gradient, addingTo(value));
    }
  }

  /** Carries the contributed gradients back to the leaves. */
  public void backward() {
    for (int index = rules.size() - 1; index >= 0; index--) {
      rules.get(index).run();
    }
  }

  /** A value's gradient so far, made as zeros if there is none. */
  public Tensor gradientOf(Value value) {
    if (value.gradient == null) {
      value.gradient = room(value);
      kernels().clear(value.gradient);
    } else if (value.sum != null) {
      value.sum.finish(kernels(), value.gradient);
      value.sum = null;
    }
    return value.gradient;
  }

  /** Where to add one more term of a value's gradient. A loop adds one at every step. */
  Tensor addingTo(Value value) {
    if (value.sum == null) {
      if (!value.tracked) {
        tracked.add(value); // A kernel adds to it anyway, and a rewind must forget that.
      }
      gradientOf(value);
      value.sum = new LongSum();
    }
    value.sum.makeRoom(workspace, value.gradient);
    return value.gradient;
  }

  /** An operation's result. Its rule gets the result's gradient, and may hand that on once. */
  public Value record(Tensor tensor, boolean track, Consumer<Tensor> rule) {
    Value result = leaf(tensor, track);
    if (track) {
      rules.add(
          () -> {
            if (result.gradient != null) {
              rule.accept(gradientOf(result));
            }
          });
    }
    return result;
  }

  /**
   * The result of an operation on one value. Its rule fills the source's gradient, given second.
   */
  Value derived(Tensor tensor, Value source, BiConsumer<Tensor, Tensor> rule) {
    return record(
        tensor, source.tracked, gradient -> derive(source, into -> rule.accept(gradient, into)));
  }

  /** The rule of an operation with several results. */
  void record(Runnable rule) {
    rules.add(rule);
  }

  /** If the value is tracked, has {@code writer} fill a new tensor and contributes that. */
  public void derive(Value value, Consumer<Tensor> writer) {
    if (value.tracked) {
      Tensor gradient = room(value);
      writer.accept(gradient);
      contribute(value, gradient);
    }
  }

  /** An uninitialised tensor for a contribution to a value's gradient. */
  Tensor room(Value value) {
    if (value.home == null || value.homeTaken || value.gradient != null) {
      return arena().like(value.tensor);
    }
    value.homeTaken = true;
    return value.home.get();
  }

  /** Whether any gradient is wanted. */
  public boolean tracksAnything() {
    return !tracked.isEmpty();
  }

  boolean repeatable() {
    return repeatable;
  }

  Kernels kernels() {
    return workspace.kernels();
  }

  Arena arena() {
    return workspace.arena();
  }
}
