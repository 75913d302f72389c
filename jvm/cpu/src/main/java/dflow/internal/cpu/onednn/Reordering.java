package dflow.internal.cpu.onednn;

import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/** A recipe for oneDNN's reorder, which copies into another layout or type. */
public interface Reordering extends Recipe {
  dnnl_memory_desc source(Descriptors make);

  dnnl_memory_desc destination(Descriptors make);

  @Override
  default int[] arguments() {
    return new int[] {dnnl.DNNL_ARG_SRC, dnnl.DNNL_ARG_DST};
  }

  @Override
  default int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    return dnnl.dnnl_reorder_primitive_desc_create(
        result, source(make), engine, destination(make), engine, attributes);
  }
}
