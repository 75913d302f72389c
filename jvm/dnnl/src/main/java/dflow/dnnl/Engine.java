package dflow.dnnl;

import static dflow.internal.Arguments.given;

import dflow.Scope;
import dflow.internal.dnnl.ScopeEngine;
import dflow.internal.engine.Scopes;
import java.util.Iterator;

/** A CPU scope's oneDNN engine. What it makes belongs to the scope, and runs on its threads. */
public interface Engine {
  /** The engine of a scope. */
  static Engine of(Scope scope) {
    return new ScopeEngine(Scopes.deviceOf(given("scope", scope)));
  }

  /** Memory that holds zeros. The format cannot be {@code "any"}. */
  Memory memory(MemoryDescriptor descriptor);

  /** A copy from {@link Argument#SRC} to {@link Argument#DST}, of another layout or type. */
  Primitive reorder(MemoryDescriptor source, MemoryDescriptor destination);

  /** The implementation that oneDNN prefers for an operation. */
  default PrimitiveDescriptor primitiveDescriptor(RnnDescriptor operation, Attributes attributes) {
    return implementations(operation, attributes).next();
  }

  /** Every implementation, best first. Each is sought when asked for; none at all is an error. */
  Iterator<PrimitiveDescriptor> implementations(RnnDescriptor operation, Attributes attributes);
}
