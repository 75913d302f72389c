package dflow.internal.cpu;

import static org.junit.jupiter.api.Assertions.assertEquals;

import dflow.internal.backend.Arena;
import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.onednn.Descriptors;
import dflow.internal.cpu.onednn.Layout;
import dflow.internal.engine.Device;
import java.nio.FloatBuffer;
import java.util.Random;
import java.util.function.IntBinaryOperator;
import java.util.function.Supplier;
import org.bytedeco.dnnl.global.dnnl;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The factors that oneDNN's bfloat16 products are given. Any CPU can round them. */
class SaturationTest {
  private static final int ROWS = 5;
  private static final int WIDTH = 43;

  /** The bits of a float32, and those of the bfloat16 that it must become. */
  private static final int[][] EDGES = {
    {0x7F7F7FFF, 0x7F7F}, // The last that rounds down by itself.
    {0x7F7F8000, 0x7F7F},
    {0x7F7FFFFF, 0x7F7F},
    {0xFF7F8000, 0xFF7F},
    {0xFF7FFFFF, 0xFF7F},
    {0x7F800000, 0x7F80}, // An overflow in an earlier layer is not hidden.
    {0xFF800000, 0xFF80},
    {0x7FC00000, 0x7FC0},
  };

  private final Device device = Device.open("cpu", 1, Precision.FLOAT32);
  private final DnnlBackend backend = (DnnlBackend) device.backend();
  private final Primitives primitives = new Primitives(backend, backend.engine());
  private final Arena arena = new Arena(backend);
  private final Tensor matrix = arena.allocate(ROWS + 1, WIDTH).slice(1, ROWS);

  @AfterEach
  void close() {
    arena.close();
    primitives.close();
    device.close();
  }

  @Test
  void wholeRowsOfActivations() {
    check(ROWS, WIDTH, (row, column) -> row * WIDTH + column, () -> narrow(0, WIDTH));
  }

  @Test
  void someColumnsOfGradients() {
    check(ROWS, 36, (row, column) -> row * WIDTH + 7 + column, () -> narrow(7, 36));
  }

  @Test
  void weightsForTheForwardProduct() {
    Supplier<Tensor> slab = slab(2, 3, false, Layout.strided(WIDTH, 3, 1, WIDTH));
    check(WIDTH, 3, (input, output) -> (2 + output) * WIDTH + input, slab);
  }

  @Test
  void weightsForTheBackwardProduct() {
    Supplier<Tensor> slab = slab(4, 37, true, Layout.strided(ROWS, 37, WIDTH, 1));
    check(ROWS, 37, (input, output) -> input * WIDTH + 4 + output, slab);
  }

  @Test
  void ordinaryValuesAreNotCopied() {
    FloatBuffer values = matrix.block().host().slice(matrix.offset(), matrix.size());
    for (int at = 0; at < matrix.size(); at++) {
      values.put(at, at % WIDTH < 7 ? Float.MAX_VALUE : -3.39e38f);
    }
    assertEquals(
        DnnlProducts.from(matrix, 7).address(), Saturation.columns(matrix, 7, 36, arena).address());
  }

  private Tensor narrow(int first, int columns) {
    primitives.spare.reset();
    return DnnlProducts.narrow(primitives, matrix, first, columns);
  }

  /** The slab is in a plain layout, since oneDNN chooses one only where it can multiply. */
  private Supplier<Tensor> slab(int first, int outputs, boolean backward, Layout source) {
    try (Descriptors make = new Descriptors()) {
      int inputs = backward ? ROWS : WIDTH;
      Layout plain = new Layout(make.typed(dnnl.dnnl_bf16, dnnl.dnnl_ab, inputs, outputs));
      Tensor result = arena.allocate(plain.size(), 1);
      Slabs.Slab slab = new Slabs.Slab(first, outputs, new Reorder(source, plain), result);
      return () -> {
        slab.fill(primitives, matrix, backward);
        return result;
      };
    }
  }

  /** Puts each edge in each place of the factor, among values that bfloat16 holds exactly. */
  private void check(int rows, int columns, IntBinaryOperator source, Supplier<Tensor> rounding) {
    FloatBuffer values = matrix.block().host().slice(matrix.offset(), matrix.size());
    int[] usual = new Random(1).ints(matrix.size(), 0x3000, 0x5000).toArray();
    for (int[] edge : EDGES) {
      for (int place = 0; place < rows * columns; place++) {
        for (int at = 0; at < usual.length; at++) {
          values.put(at, Float.intBitsToFloat(usual[at] << 16));
        }
        int changed = source.applyAsInt(place / columns, place % columns);
        values.put(changed, Float.intBitsToFloat(edge[0]));
        var found = NativeMemory.view(rounding.get().address(), 2L * rows * columns).asCharBuffer();
        for (int at = 0; at < rows * columns; at++) {
          int expected =
              at == place ? edge[1] : usual[source.applyAsInt(at / columns, at % columns)];
          assertEquals(expected, found.get(at));
        }
        assertEquals(edge[0], Float.floatToRawIntBits(values.get(changed)));
      }
    }
  }
}
