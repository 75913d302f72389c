package dflow.internal.dnnl;

import static dflow.internal.Arguments.given;

import dflow.DflowException;
import dflow.ShapeException;
import dflow.dnnl.Argument;
import dflow.dnnl.Attributes;
import dflow.dnnl.Engine;
import dflow.dnnl.Memory;
import dflow.dnnl.MemoryDescriptor;
import dflow.dnnl.PrimitiveDescriptor;
import dflow.dnnl.RnnDescriptor;
import dflow.internal.cpu.CpuBackend;
import dflow.internal.engine.Device;
import java.util.EnumMap;
import java.util.Iterator;
import java.util.Map;
import java.util.NoSuchElementException;

/** Makes memory and primitives that a scope's device owns. */
public record ScopeEngine(Device device) implements Engine {
  /** Refuses a scope that is closed, or on another backend. It loads oneDNN. */
  public ScopeEngine {
    if (!(device.whileOpen(device::backend) instanceof CpuBackend cpu)) {
      throw new DflowException(
          "oneDNN's engine needs a CPU scope, got " + device.describe() + ". Open one on the CPU.");
    }
    device.whileOpen(cpu::engine);
  }

  CpuBackend backend() {
    return (CpuBackend) device.backend();
  }

  /** Does work on the scope's threads, during which the scope cannot close. */
  void run(Runnable work) {
    device.call(device, workspace -> backend().withOwnThreads(work));
  }

  @Override
  public Memory memory(MemoryDescriptor descriptor) {
    ScopeMemory memory = new ScopeMemory(this, definite("Memory", descriptor));
    return device.adopt(memory, memory::allocate);
  }

  @Override
  public dflow.dnnl.Primitive reorder(MemoryDescriptor source, MemoryDescriptor destination) {
    Map<Argument, MemoryDescriptor> layouts = new EnumMap<>(Argument.class);
    layouts.put(Argument.SRC, definite("A reorder's source", source));
    layouts.put(Argument.DST, definite("A reorder's destination", destination));
    if (!source.dims().equals(destination.dims())) {
      throw new ShapeException(
          "A reorder keeps the dims, got %s and %s. Their order does not depend on the format.",
          source, destination);
    }
    return primitive(new ReorderRequest(source, destination), Attributes.DEFAULT, layouts);
  }

  @Override
  public Iterator<PrimitiveDescriptor> implementations(
      RnnDescriptor operation, Attributes attributes) {
    given("operation", operation);
    given("attributes", attributes);
    return new Iterator<>() {
      private int taken;
      private boolean sought;
      private Implementation found;

      @Override
      public boolean hasNext() {
        if (!sought) {
          run(() -> found = Implementation.find(ScopeEngine.this, operation, attributes, taken));
          sought = true;
        }
        return found != null;
      }

      @Override
      public PrimitiveDescriptor next() {
        if (!hasNext()) {
          throw new NoSuchElementException();
        }
        taken++;
        sought = false;
        return found;
      }
    };
  }

  ScopePrimitive primitive(
      Recipe recipe, Attributes attributes, Map<Argument, MemoryDescriptor> layouts) {
    ScopePrimitive primitive = new ScopePrimitive(this, recipe, layouts);
    return device.adopt(primitive, () -> run(() -> primitive.create(attributes)));
  }

  private static MemoryDescriptor definite(String subject, MemoryDescriptor descriptor) {
    if (given(subject + "'s descriptor", descriptor).isAny()) {
      throw new ShapeException(
          "%s needs a definite layout, got %s. Take one from a primitive descriptor's layouts.",
          subject, descriptor);
    }
    return descriptor;
  }
}
