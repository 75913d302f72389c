package dflow.internal.cpu;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Formula;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Mask;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Tensor;
import dflow.internal.engine.Device;
import dflow.internal.tape.Algebra;
import java.nio.FloatBuffer;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Sizes that do not go together never reach native code. */
class ChecksTest {
  private final Device device = Device.open("cpu", 1, Precision.FLOAT32);
  private final Backend backend = device.backend();
  private final Kernels kernels = backend.openKernels();
  private final Arena arena = new Arena(backend);
  private final Tensor small = arena.allocate(2, 3);
  private final Tensor large = arena.allocate(40, 5);

  @AfterEach
  void close() {
    arena.close();
    kernels.close();
    device.close();
  }

  @Test
  void eachOperationChecksItsTensors() {
    Matrix matrix = backend.prepare(large);
    List<Runnable> calls =
        List.of(
            () -> kernels.copy(large, small),
            () -> kernels.gather(small, new int[] {0, 2}, small),
            () -> kernels.gather(small, new int[] {0, 1, 0}, small),
            () -> kernels.scatter(small, new int[] {0, -2}, small),
            () -> kernels.maximum(large, new int[40], small),
            () -> kernels.maximumBackward(small, new int[2], small, small, large),
            () -> kernels.matmul(large, false, large, false, small),
            () -> kernels.matmul(large, true, large, false, small),
            () -> kernels.project(large, matrix, null, false, small),
            () -> kernels.projectBackward(small, matrix, large),
            () ->
                kernels.evaluate(
                    Algebra.formula(5, "(add x y)"),
                    new Tensor[] {small, large},
                    new Tensor[] {large}),
            () -> kernels.gatherColumns(small, new int[] {0, 3, 1}, small),
            () -> kernels.gatherColumns(small, new int[] {0, -1, 1}, small),
            () -> kernels.scatterColumns(small, new int[] {0, 1}, small),
            () -> kernels.matmulEach(small, false, small, false, 3, small),
            () -> kernels.reduce(true, large, small),
            () -> kernels.cumsum(false, large, small),
            () -> kernels.sort(large, small, large),
            () -> kernels.accumulate(large, small),
            () -> kernels.softmax(false, large, small),
            () -> kernels.normalizeBackward(large, 1, small, large),
            () -> kernels.dropout(large, new Mask(new long[2], 0.5f), large),
            () -> kernels.pickClasses(large, small, null, 1, large),
            () -> kernels.gatherStates(new float[2][2], new int[] {0, 3}, small),
            () -> kernels.scatterStates(small, new int[] {1, 3}, new float[2][3]));
    for (Runnable call : calls) {
      assertThrows(RuntimeException.class, call::run, "Call " + calls.indexOf(call));
    }
  }

  @Test
  void aSweepChecksItsRuns() {
    Cell cell = new Cell(Cell.Kind.TANH, 5, 5, 0, false, 0);
    Tensor weights = large.slice(0, 5);
    Tensor state = large.slice(0, 2);
    try (CellWeights prepared =
        backend.prepare(cell, List.of(weights, weights, large.slice(0, 1), large.slice(0, 1)))) {
      for (Sweep.Run run :
          List.of(new Sweep.Run(0, 21, 2), new Sweep.Run(0, 10, 4), new Sweep.Run(2, 20, 2))) {
        Sweep.Side side = new Sweep.Side(large, state, null);
        Sweep sweep =
            new Sweep(
                List.of(prepared), 1, List.of(run), side, side, Sweep.Purpose.INFERENCE, false);
        assertThrows(IllegalArgumentException.class, () -> kernels.recur(sweep, arena));
      }
    }
  }

  @Test
  void aLoopRunsEveryTurnAndRefusesUnevenOnes() {
    Tensor column = large.reshape(1);
    Formula doubling = Algebra.formula(1, "(add x x)");
    kernels.upload(FloatBuffer.wrap(new float[] {1}), column.slice(0, 1));
    kernels.repeat(
        7,
        turn -> {
          Tensor last = column.slice(turn, 1);
          kernels.evaluate(doubling, new Tensor[] {last}, new Tensor[] {column.slice(turn + 1, 1)});
        });
    float[] found = new float[8];
    kernels.download(column.slice(0, 8), FloatBuffer.wrap(found));
    assertArrayEquals(new float[] {1, 2, 4, 8, 16, 32, 64, 128}, found);
    assertThrows(
        IllegalArgumentException.class,
        () -> kernels.repeat(9, turn -> kernels.clear(large.slice(turn * 15 % 40, 1))));
  }
}
