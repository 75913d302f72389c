package dflow.internal.bridge;

import dflow.internal.engine.Executable;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * Runs a padded batch as Python holds it, for a program with one input of numbers and one output.
 */
public final class Padded {
  private Padded() {}

  /**
   * Fills the output, which is padded like the input if it is a sequence. Gives false, with nothing
   * run, if a length does not fit. Frame: the input, its lengths if any, room for the output.
   */
  public static boolean run(long address, int count, Executable executable, int rows, int steps) {
    Frame frame = new Frame(address, count);
    FloatBuffer input = frame.floats();
    ByteBuffer given = frame.next();
    int[] lengths = new int[rows];
    if (given == null) {
      Arrays.fill(lengths, steps);
    } else {
      given.asIntBuffer().get(lengths);
    }
    for (int length : lengths) {
      if (length < 0 || length > steps) {
        return false;
      }
    }
    Program program = executable.program();
    List<FloatBuffer> noState = Collections.nCopies(program.states().size(), null);
    FloatBuffer output = frame.floats();
    executable.run(
        new Feed(rows, List.of(new Feed.Input(input, null, lengths, steps)), noState, null),
        results -> {
          if (program.outputs().get(0).shape().sequence()) {
            results.readPadded(0, steps, output);
          } else {
            results.readOutput(0, output);
          }
        });
    return true;
  }
}
