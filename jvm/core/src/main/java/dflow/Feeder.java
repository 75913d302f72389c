package dflow;

import dflow.Port.Items;
import dflow.internal.Arguments;
import dflow.internal.graph.DropoutSeed;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** Checks callers' batches against a model's inputs, and turns them into the engine's feeds. */
final class Feeder {
  final List<FloatBuffer> noState;

  private final Program program;
  private final List<Port> ports;
  private final List<String> subjects;

  Feeder(Program program, List<Port> ports) {
    this.program = program;
    this.ports = ports;
    subjects = ports.stream().map(port -> "Input '" + port.name() + "'").toList();
    noState = Collections.nCopies(program.states().size(), null);
  }

  /** Whole sequences. A null seed switches dropout off. */
  Feed whole(Map<String, Batch> inputs, DropoutSeed dropout) {
    return feed(Named.inOrder("inputs", ports, inputs), false, dropout);
  }

  /** One step of each row. */
  Feed oneStep(Map<String, Batch> inputs) {
    List<Batch> batches = Named.inOrder("inputs", ports, inputs);
    try {
      return feed(batches, true, null);
    } catch (ShapeException error) {
      throw new BadEventException("%s", error.getMessage());
    }
  }

  private Feed feed(List<Batch> batches, boolean oneStep, DropoutSeed dropout) {
    int rows = batches.get(0).rows();
    List<Feed.Input> data = new ArrayList<>(batches.size());
    for (Batch batch : batches) {
      Port port = ports.get(data.size());
      String subject = subjects.get(data.size());
      if (batch.rows() != rows) {
        throw new ShapeException(
            "%s has %d rows, but '%s' has %d.", subject, batch.rows(), ports.get(0).name(), rows);
      }
      batch.require(port.sequence() && !oneStep, port.items(), subject);
      int[] lengths = !port.sequence() ? null : oneStep ? Feed.ones(rows) : batch.lengths();
      if (port.items() == Items.NUMBERS) {
        float[] numbers = numbers(subject, batch, program.inputs().get(data.size()));
        data.add(new Feed.Input(FloatBuffer.wrap(numbers), null, lengths));
      } else {
        Program.Input input = program.inputs().get(data.size());
        int[] ids =
            input.takesStrings() ? input.lookUp(batch.words) : ids(subject, batch, port.width());
        data.add(new Feed.Input(null, IntBuffer.wrap(ids), lengths));
      }
    }
    return new Feed(rows, data, noState, dropout);
  }

  static void checkWidth(String subject, Batch batch, int width) {
    if (batch.count() > 0 && batch.width() != width) {
      throw new ShapeException("%s expects width %d, got %d.", subject, width, batch.width());
    }
  }

  /**
   * A batch's numbers, if they have the input's width and are finite, or missing where they may be.
   */
  private static float[] numbers(String subject, Batch batch, Program.Input input) {
    int width = input.columns();
    checkWidth(subject, batch, width);
    int index =
        input.missing()
            ? Arguments.firstInfinite(batch.numbers)
            : Arguments.firstNotFinite(batch.numbers);
    if (index >= 0) {
      throw new ShapeException(
          "%s expects finite numbers, got %s at %s, column %d.",
          subject, batch.numbers[index], batch.locate(index / width), index % width);
    }
    return batch.numbers;
  }

  /** A batch's ids, if they are from 0 up to {@code count}. */
  static int[] ids(String subject, Batch batch, int count) {
    for (int index = 0; index < batch.ids.length; index++) {
      if (batch.ids[index] < 0 || batch.ids[index] >= count) {
        throw new ShapeException(
            "%s expects ids from 0 to %d, got %d at %s.",
            subject, count - 1, batch.ids[index], batch.locate(index));
      }
    }
    return batch.ids;
  }
}
