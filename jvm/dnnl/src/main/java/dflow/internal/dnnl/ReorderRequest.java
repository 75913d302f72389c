package dflow.internal.dnnl;

import dflow.dnnl.MemoryDescriptor;
import dflow.internal.cpu.onednn.Descriptors;
import dflow.internal.cpu.onednn.Reordering;
import org.bytedeco.dnnl.dnnl_memory_desc;

/** A copy between a caller's descriptors, which may differ in type as well as layout. */
record ReorderRequest(MemoryDescriptor from, MemoryDescriptor to) implements Reordering {
  @Override
  public dnnl_memory_desc source(Descriptors make) {
    return Formats.describe(make, from);
  }

  @Override
  public dnnl_memory_desc destination(Descriptors make) {
    return Formats.describe(make, to);
  }

  @Override
  public String toString() {
    return "a reorder from " + from + " to " + to;
  }
}
