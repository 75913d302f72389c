package dflow.internal.dnnl;

import static dflow.dnnl.Argument.BIAS;
import static dflow.dnnl.Argument.DST_LAYER;
import static dflow.dnnl.Argument.SRC_LAYER;
import static dflow.dnnl.Argument.WEIGHTS_ITER;
import static dflow.dnnl.Argument.WEIGHTS_LAYER;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.ClosedException;
import dflow.DflowException;
import dflow.Scope;
import dflow.ShapeException;
import dflow.dnnl.Argument;
import dflow.dnnl.Attributes;
import dflow.dnnl.DataType;
import dflow.dnnl.Engine;
import dflow.dnnl.Memory;
import dflow.dnnl.MemoryDescriptor;
import dflow.dnnl.PrimitiveDescriptor;
import dflow.dnnl.RnnBackward;
import dflow.dnnl.RnnForward;
import dflow.internal.cpu.Handles;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.Iterator;
import java.util.Map;
import java.util.NoSuchElementException;
import org.junit.jupiter.api.Test;

/** What only Java callers of {@code dflow.dnnl} can do, and the native objects left behind. */
class EngineTest {
  private static final Map<Argument, MemoryDescriptor> TENSORS =
      Map.of(
          SRC_LAYER, floats("tnc", 2, 1, 2),
          WEIGHTS_LAYER, floats("any", 2, 1, 2, 1, 2),
          WEIGHTS_ITER, floats("any", 2, 1, 2, 1, 2),
          BIAS, floats("ldgo", 2, 1, 1, 2),
          DST_LAYER, floats("tnc", 2, 1, 2));

  private static MemoryDescriptor floats(String format, long... dims) {
    return MemoryDescriptor.of(DataType.FLOAT32, format, dims);
  }

  private static RnnForward relu(Map<Argument, MemoryDescriptor> tensors) {
    return new RnnForward(
        RnnForward.Cell.VANILLA_RNN,
        RnnForward.Propagation.FORWARD_TRAINING,
        RnnForward.Direction.LEFT2RIGHT,
        RnnForward.Activation.RELU,
        0,
        tensors);
  }

  private static Map<Argument, Memory> allocate(Engine engine, PrimitiveDescriptor described) {
    Map<Argument, Memory> memories = new EnumMap<>(Argument.class);
    described.layouts().forEach((name, layout) -> memories.put(name, engine.memory(layout)));
    return memories;
  }

  @Test
  void givesDeepDiamondsKnownAnswer() {
    try (Scope scope = Scope.cpu(1)) {
      Engine engine = Engine.of(scope);
      PrimitiveDescriptor described = engine.primitiveDescriptor(relu(TENSORS), Attributes.DEFAULT);
      Map<Argument, Memory> memories = allocate(engine, described);
      memories.get(SRC_LAYER).write(2, 3, .2f, .3f);
      memories.get(WEIGHTS_LAYER).write(.1f, .2f, .3f, .4f, .3f, .4f, .5f, .6f);
      memories.get(WEIGHTS_ITER).write(100, 200, 300, 400, .01f, .02f, .03f, .04f);
      memories.get(BIAS).write(.3f, .7f, 1, 2);
      described.primitive().execute(memories);
      float[] expected = {2.57f, 3.94f, 850.697f, 1054.889f};
      assertArrayEquals(expected, memories.get(DST_LAYER).read(), 1e-3f);
    }
  }

  @Test
  void descriptorsKeepTheirOwnTensors() {
    Map<Argument, MemoryDescriptor> tensors = new HashMap<>(TENSORS);
    RnnForward operation = relu(tensors);
    tensors.clear();
    assertEquals(relu(TENSORS), operation);
    assertThrows(UnsupportedOperationException.class, () -> operation.tensors().clear());
  }

  @Test
  void refusesEmptyTensorsNullsAndWrongCounts() {
    assertThrows(ShapeException.class, () -> floats("tnc", 0, 1, 2));
    assertThrows(ShapeException.class, () -> floats("tnc", 2, 0, 2));
    assertThrows(ShapeException.class, () -> floats("ab", Long.MAX_VALUE, Long.MAX_VALUE));
    assertThrows(DflowException.class, () -> floats(null, 2));
    assertThrows(DflowException.class, () -> new RnnBackward(null, TENSORS));
    try (Scope scope = Scope.cpu(1)) {
      Engine engine = Engine.of(scope);
      assertThrows(DflowException.class, () -> engine.memory(null));
      assertThrows(ShapeException.class, () -> engine.memory(floats("a", 3)).write(1, 2));
      PrimitiveDescriptor described = engine.primitiveDescriptor(relu(TENSORS), Attributes.DEFAULT);
      Map<Argument, Memory> memories = allocate(engine, described);
      memories.put(BIAS, null);
      assertThrows(DflowException.class, () -> described.primitive().execute(memories));
    }
  }

  @Test
  void theImplementationsEnd() {
    try (Scope scope = Scope.cpu(1)) {
      Iterator<PrimitiveDescriptor> all =
          Engine.of(scope).implementations(relu(TENSORS), Attributes.DEFAULT);
      assertTrue(all.next().workspaceSize() > 0);
      for (int count = 0; count < 10 && all.hasNext(); count++) {
        all.next();
      }
      assertFalse(all.hasNext());
      assertThrows(NoSuchElementException.class, all::next);
    }
  }

  @Test
  void closingTheScopeFreesEveryNativeObject() {
    long objects = Handles.live();
    long bytes = Scope.memory();
    Memory kept;
    try (Scope scope = Scope.cpu(1)) {
      Engine engine = Engine.of(scope);
      Map<Argument, MemoryDescriptor> gradients = new HashMap<>();
      TENSORS.forEach((name, each) -> gradients.put(Argument.valueOf("DIFF_" + name.name()), each));
      PrimitiveDescriptor backward =
          engine.primitiveDescriptor(new RnnBackward(relu(TENSORS), gradients), Attributes.DEFAULT);
      backward.primitive();
      kept = allocate(engine, backward).get(BIAS);
      kept.read();
      gradients.put(WEIGHTS_ITER, floats("ldgOi32o", 2, 1, 2, 1, 2));
      RnnBackward refused = new RnnBackward(relu(TENSORS), gradients);
      assertThrows(
          DflowException.class, () -> engine.primitiveDescriptor(refused, Attributes.DEFAULT));
      assertTrue(Handles.live() > objects && Scope.memory() > bytes);
    }
    assertEquals(objects, Handles.live());
    assertEquals(bytes, Scope.memory());
    assertThrows(ClosedException.class, kept::read);
  }
}
