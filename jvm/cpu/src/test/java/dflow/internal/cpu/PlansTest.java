package dflow.internal.cpu;

import static org.junit.jupiter.api.Assertions.assertEquals;

import dflow.internal.backend.Cell;
import dflow.internal.backend.Load;
import dflow.internal.backend.Sweep;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** How an LSTM's work is cut for more cores than a test machine has. */
class PlansTest {
  private final Plans plans = new Plans();

  @ParameterizedTest
  @CsvSource({
    // One row: only the units can be split, and only while a part outlasts the meeting.
    "1, 160, 64, 64, 1, 1",
    "1, 160, 256, 2, 1, 2",
    "1, 160, 256, 64, 1, 16",
    // A narrow cell: threads never meet.
    "32, 96, 64, 16, 16, 1",
    "32, 96, 64, 64, 32, 1",
    // A wide one: shards keep enough rows to pay for its weights, and each has a team.
    "64, 100, 256, 16, 16, 1",
    "64, 100, 256, 64, 16, 4",
    "20, 35, 650, 2, 1, 2",
    "20, 35, 650, 16, 1, 16",
    "64, 35, 650, 16, 4, 4",
    "50, 35, 650, 16, 2, 8",
  })
  void shardsAndParts(int rows, int steps, int width, int threads, int shards, int parts) {
    long matrix = 4L * width * width;
    assertEquals(
        shards, plans.shards(new Load(rows, rows * steps, 2 * matrix, matrix, 0, 0), threads));
    Cell cell = new Cell(Cell.Kind.LSTM, width, width, 0, false, 0);
    List<Sweep.Run> runs = List.of(new Sweep.Run(0, steps, rows / shards));
    assertEquals(parts, plans.sweepParts(cell, runs, threads / shards));
  }

  @ParameterizedTest
  @CsvSource({"2, 1", "3, 3", "16, 8"})
  void eachDirectionTakesHalfOfTheThreads(int threads, int shards) {
    Load load = new Load(32, 550, 600_000, 130_000, 0, 600_000);
    assertEquals(shards, plans.shards(load, threads));
  }
}
