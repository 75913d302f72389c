package dflow.internal.dnnl;

import dflow.dnnl.MemoryDescriptor;
import org.bytedeco.dnnl.dnnl_memory_desc;

/** A copy between a caller's descriptors, which may differ in type as well as layout. */
record ReorderRequest(MemoryDescriptor from, MemoryDescriptor to) implements Reordering {
  @Override
  public dnnl_memory_desc source(Descriptors make) {
    return make.of(from);
  }

  @Override
  public dnnl_memory_desc destination(Descriptors make) {
    return make.of(to);
  }

  @Override
  public String toString() {
    return "a reorder from " + from + " to " + to;
  }
}
