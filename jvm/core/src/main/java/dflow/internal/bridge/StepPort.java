package dflow.internal.bridge;

import dflow.internal.Arguments;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Results;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.stream.Runner;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Arrays that Python keeps for stream steps of a program with one input and one output, so that a
 * step passes no addresses. One thread uses it at a time.
 */
public final class StepPort {
  private final Executable executable;
  private final FloatBuffer input;
  private final FloatBuffer state;
  private final FloatBuffer output;
  private final List<FloatBuffer> entries = new ArrayList<>();
  private final Feed feed;

  private StepPort(Frame frame, Executable executable, int rows) {
    this.executable = executable;
    input = frame.floats();
    state = frame.floats();
    output = frame.floats();
    int start = 0;
    for (Program.StateEntry entry : executable.program().states()) {
      int size = entry.depth() * rows * entry.width();
      entries.add(state.slice(start, size));
      start += size;
    }
    feed = new Feed(rows, List.of(new Feed.Input(input, null, Runner.ones(rows))), entries, null);
  }

  /** Frame: the input, the state's entries one after another, and room for the output. */
  public static StepPort open(long address, int count, Executable executable, int rows) {
    return new StepPort(new Frame(address, count), executable, rows);
  }

  /** Fills the output and replaces the state, unless a value that came is not finite. */
  public static boolean step(StepPort port) {
    boolean finite =
        Arguments.firstNotFinite(port.input) < 0 && Arguments.firstNotFinite(port.state) < 0;
    if (finite) {
      port.executable.run(port.feed, port::read);
    }
    return finite;
  }

  private void read(Results results) {
    results.readOutput(0, output);
    for (int entry = 0; entry < entries.size(); entry++) {
      results.readState(entry, entries.get(entry));
    }
  }
}
