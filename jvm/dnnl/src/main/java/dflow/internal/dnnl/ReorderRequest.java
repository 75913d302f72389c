package dflow.internal.dnnl;

import dflow.dnnl.MemoryDescriptor;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/** A copy between a caller's descriptors, which may differ in type as well as layout. */
record ReorderRequest(MemoryDescriptor from, MemoryDescriptor to) implements Recipe {
  @Override
  public int[] arguments() {
    return new int[] {dnnl.DNNL_ARG_SRC, dnnl.DNNL_ARG_DST};
  }

  @Override
  public int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    return dnnl.dnnl_reorder_primitive_desc_create(
        result,
        Formats.describe(make, from),
        engine,
        Formats.describe(make, to),
        engine,
        attributes);
  }

  @Override
  public String toString() {
    return "a reorder from " + from + " to " + to;
  }
}
