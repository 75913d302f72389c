package dflow.internal.dnnl;

import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.global.dnnl;

/** Rounds so many float32 values to bfloat16. */
record Narrow(int size) implements Reordering {
  @Override
  public dnnl_memory_desc source(Descriptors make) {
    return make.tagged(dnnl.dnnl_a, size);
  }

  @Override
  public dnnl_memory_desc destination(Descriptors make) {
    return make.typed(dnnl.dnnl_bf16, dnnl.dnnl_a, size);
  }
}
