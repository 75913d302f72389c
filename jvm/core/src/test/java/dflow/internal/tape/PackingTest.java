package dflow.internal.tape;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dflow.ShapeException;
import dflow.internal.backend.Sweep.Run;
import java.util.List;
import org.junit.jupiter.api.Test;

class PackingTest {
  private final Packing packing = new Packing(new int[] {1, 3, 0, 3});

  @Test
  void storesStepsTimeMajorWithTheLongestRowFirst() {
    assertArrayEquals(new int[] {1, 3, 0, 1, 3, 1, 3}, packing.rowOfToken());
    assertArrayEquals(new int[] {1, 4, 0, 2, 5, 3, 6}, packing.fromRows().index());
    assertEquals(List.of(new Run(0, 1, 3), new Run(3, 2, 2)), packing.runs());
    assertEquals(-1, packing.position(0, 1));
  }

  @Test
  void reversesEachRowWithinItsLength() {
    assertArrayEquals(new int[] {5, 6, 2, 3, 4, 0, 1}, packing.reversal().index());
  }

  @Test
  void refusesTooManyStepsBeforeAllocating() {
    assertThrows(ShapeException.class, () -> new Packing(new int[] {Integer.MAX_VALUE, 5}));
  }
}
