package dflow.dnnl;

import java.util.Map;

/** One implementation of an operation on an engine. It holds no native memory. */
public interface PrimitiveDescriptor {
  /** oneDNN's name for the implementation, such as {@code brgemm:avx2}. */
  String implementation();

  /** Every argument that the primitive takes, with each {@code "any"} resolved. */
  Map<Argument, MemoryDescriptor> layouts();

  /** The bytes of the workspace; 0 for inference. */
  default long workspaceSize() {
    MemoryDescriptor workspace = layouts().get(Argument.WORKSPACE);
    return workspace == null ? 0 : workspace.dims().get(0);
  }

  /** Makes the primitive, in the engine's scope. */
  Primitive primitive();
}
