package dflow;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class StepEachTest extends Streams {
  private record Bad(Event event, String reason) {}

  private static final List<Bad> BAD =
      List.of(
          new Bad(null, "is null"),
          new Bad(Event.vector(1, 2), "width 3, got 2"),
          new Bad(Event.vector(1, Float.NaN, 2), "NaN at column 1"),
          new Bad(Event.vector((float[]) null), "a vector, got null"),
          new Bad(Event.category("word"), "a vector, got a string"),
          new Bad(Event.of(Map.of("y", Event.vector(1, 2, 3))), "inputs [x], got [y]"));

  @Test
  void badEventsAreReportedAndTheRestGiveTheWholeSequences() {
    Random random = new Random(3);
    int[] done = new int[300];
    KeyedStreams streams = network.keyedStreams(done.length);
    int good = 0;
    int bad = 0;
    for (int call = 0; call < 4; call++) {
      List<String> keys = new ArrayList<>();
      List<Event> events = new ArrayList<>();
      List<Object> expected = new ArrayList<>();
      for (int key : random.ints(700, 0, done.length).toArray()) {
        keys.add("key " + key);
        if (done[key] == STEPS || random.nextInt(5) == 0) {
          Bad next = BAD.get(bad++ % BAD.size());
          events.add(next.event);
          expected.add(next.reason);
        } else {
          events.add(Event.vector(X[key % ROWS][done[key]]));
          expected.add(new int[] {key % ROWS, done[key]++});
          good++;
        }
      }
      List<Outcome> outcomes = streams.stepEach(keys, events);
      for (int row = 0; row < keys.size(); row++) {
        Outcome outcome = outcomes.get(row);
        if (expected.get(row) instanceof int[] at) {
          assertOutput(at[0], at[1], outcome.output());
        } else {
          assertTrue(outcome.reason().contains((String) expected.get(row)), outcome.reason());
          assertNull(outcome.output());
        }
      }
    }
    assertEquals(good, streams.counters().events());
    assertEquals(bad, streams.counters().rejected());
  }

  @Test
  void outcomesAreValues() {
    List<Event> events = Stream.of(0, 0, 1).map(row -> Event.vector(X[row][0])).toList();
    List<Outcome> outcomes = network.keyedStreams(9).stepEach(List.of("a", "b", "c"), events);
    assertEquals(2, new HashSet<>(outcomes).size());
    assertTrue(outcomes.get(0).toString().endsWith(Arrays.toString(outcomes.get(0).output())));
  }

  @Test
  void aRejectedEventMakesNoKey() {
    KeyedStreams streams = network.keyedStreams(9);
    List<Event> events = List.of(Event.vector(X[0][0]), Event.vector());
    List<Outcome> outcomes = streams.stepEach(Arrays.asList(null, "a"), events);
    assertEquals("rejected: The key is null.", outcomes.get(0).describe());
    assertEquals(0, streams.counters().keys());
    assertRefused(ShapeException.class, "1 for 2", () -> streams.stepEach(List.of("a"), events));
  }
}
