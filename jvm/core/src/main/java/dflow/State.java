package dflow;

import static dflow.internal.Arguments.given;

import dflow.internal.Arguments;
import dflow.internal.graph.Program.StateEntry;
import dflow.internal.stream.StateBytes;
import dflow.internal.stream.StateLayout;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;

/**
 * What a network remembers between calls: an immutable value on the heap, which outlives its scope.
 * It belongs to the model that made it, and any other refuses it unless asked to {@linkplain
 * Model#adopt adopt} it. It is serialized as its byte form.
 */
public final class State implements Serializable {
  private static final long serialVersionUID = 1L;

  private record Bytes(byte[] bytes) implements Serializable {
    private Object readResolve() {
      return fromBytes(bytes);
    }
  }

  private final transient StateLayout layout;
  private final transient int rows;
  private final transient float[] values;

  /** Takes over the entries, which lie one after another. */
  State(StateLayout layout, int rows, float[] values) {
    this.layout = layout;
    this.rows = layout.entries().isEmpty() ? 0 : rows;
    this.values = values;
  }

  /**
   * Reads what {@link #toBytes}, or Python's {@code to_bytes}, gave in this or an earlier release.
   *
   * @throws FormatException if the bytes are damaged, newer than this library, or something else
   */
  public static State fromBytes(byte[] bytes) {
    StateBytes.Content stored = StateBytes.decode(given("bytes", bytes), 0);
    return new State(stored.layout(), stored.rows(), stored.values());
  }

  /** The versioned byte form, which has the model's digest and a checksum. */
  public byte[] toBytes() {
    return StateBytes.encode(new StateBytes.Content(layout, rows, values));
  }

  /** The {@linkplain Model#digest digest} of the model that made this. */
  public String digest() {
    return layout.digest();
  }

  /** The names of the entries, such as {@code lstm.h}. An initial state has none. */
  public List<String> names() {
    return layout.entries().stream().map(StateEntry::name).toList();
  }

  /** The size of the batch, or 0 if there are no entries. */
  public int rows() {
    return rows;
  }

  /** A copy of an entry, as {@code [depth][rows][width]}. */
  public float[][][] get(String name) {
    int position = names().indexOf(name);
    if (position < 0) {
      throw new ShapeException("There is no state entry '%s'. The entries are %s.", name, names());
    }
    StateEntry entry = layout.entries().get(position);
    float[][][] slices = new float[entry.depth()][rows][];
    int start = layout.offset(position) * rows;
    for (float[][] slice : slices) {
      for (int row = 0; row < rows; row++, start += entry.width()) {
        slice[row] = Arrays.copyOfRange(values, start, start + entry.width());
      }
    }
    return slices;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof State state
        && layout.equals(state.layout)
        && Arrays.equals(values, state.values);
  }

  @Override
  public int hashCode() {
    return 31 * layout.hashCode() + Arrays.hashCode(values);
  }

  @Override
  public String toString() {
    return "State" + names() + " of " + rows + " rows";
  }

  private Object writeReplace() {
    return new Bytes(toBytes());
  }

  State adoptedBy(Model model) {
    if (layout.entries().isEmpty()) {
      return model.initialState();
    }
    model.layout.continues(layout, OtherModel.ADOPT, "state");
    return new State(model.layout, rows, values);
  }

  /** The values for a batch of this model and size, or null to start afresh. */
  float[] valuesFor(StateLayout expected, int batch) {
    expected.requireSameModel(layout, "state", "start from model.initialState()");
    if (layout.entries().isEmpty()) {
      return null;
    }
    if (rows != batch) {
      throw new ShapeException("The state has %d rows, but the input has %d.", rows, batch);
    }
    if (Arguments.firstNotFinite(values) >= 0) {
      throw new ShapeException(
          "The state holds a value that is not finite. Go on from an earlier state, and scale the"
              + " data down.");
    }
    return values;
  }
}
