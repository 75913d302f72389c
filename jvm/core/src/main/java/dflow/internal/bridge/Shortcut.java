package dflow.internal.bridge;

import dflow.internal.backend.NativeMemory;
import dflow.internal.engine.Executable;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** What Python calls for the commonest kind of stream step, where building a frame would show. */
public final class Shortcut {
  private Shortcut() {}

  /**
   * One step of a program with one input and one output, given addresses and no frame. A state is
   * its entries one after another.
   *
   * @return false, with nothing done, if a value is not finite
   */
  public static boolean advance(
      Executable executable, int rows, long input, long state, long output, long nextState) {
    Program program = executable.program();
    int stateSize = 0;
    for (Program.StateEntry entry : program.states()) {
      stateSize += entry.depth() * rows * entry.width();
    }
    FloatBuffer x = floats(input, rows * program.inputs().get(0).shape().width());
    FloatBuffer first = floats(state, stateSize);
    if (!isFinite(x) || !isFinite(first)) {
      return false;
    }
    int[] lengths = new int[rows];
    Arrays.fill(lengths, 1);
    List<Feed.Input> inputs = List.of(new Feed.Input(x, null, lengths));
    List<FloatBuffer> last = entries(program, rows, floats(nextState, stateSize));
    executable.run(
        new Feed(rows, inputs, entries(program, rows, first), null),
        results -> {
          results.readOutput(0, floats(output, rows * program.outputs().get(0).shape().width()));
          for (int entry = 0; entry < last.size(); entry++) {
            results.readState(entry, last.get(entry));
          }
        });
    return true;
  }

  private static FloatBuffer floats(long address, int count) {
    return NativeMemory.view(address, (long) count * Float.BYTES).asFloatBuffer();
  }

  private static boolean isFinite(FloatBuffer values) {
    for (int index = 0; index < values.limit(); index++) {
      if (!Float.isFinite(values.get(index))) {
        return false;
      }
    }
    return true;
  }

  private static List<FloatBuffer> entries(Program program, int rows, FloatBuffer state) {
    List<FloatBuffer> entries = new ArrayList<>();
    int start = 0;
    for (Program.StateEntry entry : program.states()) {
      int size = entry.depth() * rows * entry.width();
      entries.add(state.slice(start, size));
      start += size;
    }
    return entries;
  }
}
