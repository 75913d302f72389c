package dflow.internal.dnnl;

import com.google.gson.Gson;
import dflow.DflowException;
import dflow.dnnl.Argument;
import dflow.dnnl.Attributes;
import dflow.dnnl.DataType;
import dflow.dnnl.Engine;
import dflow.dnnl.Memory;
import dflow.dnnl.MemoryDescriptor;
import dflow.dnnl.PrimitiveDescriptor;
import dflow.dnnl.RnnBackward;
import dflow.dnnl.RnnDescriptor;
import dflow.dnnl.RnnForward;
import dflow.internal.bridge.Frame;
import dflow.internal.engine.Device;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.Iterator;
import java.util.Locale;
import java.util.Map;

/** What Python's {@code dflow.dnnl} calls. Options and arguments go by their lower-case names. */
public final class EngineBridge {
  private EngineBridge() {}

  /** One of the format and the strides is null. */
  public static MemoryDescriptor memoryDescriptor(
      long[] dims, String type, String format, long[] strides) {
    DataType kind = named(DataType.class, type);
    return strides == null
        ? MemoryDescriptor.of(kind, format, dims)
        : MemoryDescriptor.strided(kind, dims, strides);
  }

  /** The activation may be null. */
  public static RnnForward forward(
      String cell,
      String propagation,
      String direction,
      String activation,
      double alpha,
      String[] names,
      MemoryDescriptor[] tensors) {
    return new RnnForward(
        named(RnnForward.Cell.class, cell),
        named(RnnForward.Propagation.class, propagation),
        named(RnnForward.Direction.class, direction),
        activation == null ? null : named(RnnForward.Activation.class, activation),
        (float) alpha,
        byArgument(names, tensors));
  }

  /** A backward pass. */
  public static RnnBackward backward(RnnForward hint, String[] names, MemoryDescriptor[] tensors) {
    return new RnnBackward(hint, byArgument(names, tensors));
  }

  /** A scope's engine. */
  public static Engine engine(Device device) {
    return new ScopeEngine(device);
  }

  /** An iterator for {@link #next}. */
  public static Iterator<PrimitiveDescriptor> implementations(
      Engine engine, RnnDescriptor operation, String scratchpad, String mathMode) {
    return engine.implementations(
        operation,
        new Attributes(
            named(Attributes.Scratchpad.class, scratchpad),
            named(Attributes.MathMode.class, mathMode)));
  }

  /** The next implementation, or null. */
  public static PrimitiveDescriptor next(Iterator<PrimitiveDescriptor> implementations) {
    return implementations.hasNext() ? implementations.next() : null;
  }

  /** JSON: the implementation's name, the workspace's size, and the layouts. */
  public static String facts(PrimitiveDescriptor described) {
    return new Gson()
        .toJson(
            new Object[] {
              described.implementation(), described.workspaceSize(), described.layouts()
            });
  }

  /** A recurrent primitive. */
  public static dflow.dnnl.Primitive primitive(PrimitiveDescriptor described) {
    return described.primitive();
  }

  /** A reorder. */
  public static dflow.dnnl.Primitive reorder(
      Engine engine, MemoryDescriptor source, MemoryDescriptor destination) {
    return engine.reorder(source, destination);
  }

  /** Runs a primitive. */
  public static void execute(dflow.dnnl.Primitive primitive, String[] names, Memory[] memories) {
    primitive.execute(byArgument(names, memories));
  }

  /** Memory that holds zeros. */
  public static Memory memory(Engine engine, MemoryDescriptor descriptor) {
    return engine.memory(descriptor);
  }

  /** Frame: the values. */
  public static void write(long address, int count, Memory memory) {
    ((ScopeMemory) memory).write(new Frame(address, count).floats());
  }

  /** Frame: room for the values. */
  public static void read(long address, int count, Memory memory) {
    ((ScopeMemory) memory).read(new Frame(address, count).floats());
  }

  /** The room that {@link #bytes} needs. */
  public static int byteCount(Memory memory) {
    return ((ScopeMemory) memory).byteCount();
  }

  /** Frame: room for the buffer. */
  public static void bytes(long address, int count, Memory memory) {
    ((ScopeMemory) memory).bytes(new Frame(address, count).next());
  }

  private static <T> Map<Argument, T> byArgument(String[] names, T[] values) {
    Map<Argument, T> map = new EnumMap<>(Argument.class);
    for (int index = 0; index < names.length; index++) {
      map.put(named(Argument.class, names[index]), values[index]);
    }
    return map;
  }

  private static <T extends Enum<T>> T named(Class<T> kind, String name) {
    for (T constant : kind.getEnumConstants()) {
      if (constant.name().toLowerCase(Locale.ROOT).equals(name)) {
        return constant;
      }
    }
    throw new DflowException(
        "Expected one of %s, got '%s'."
            .formatted(Arrays.toString(kind.getEnumConstants()).toLowerCase(Locale.ROOT), name));
  }
}
