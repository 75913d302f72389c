package dflow.internal.dnnl;

import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/** Rounds so many float32 values to bfloat16. */
record Narrow(int size) implements Recipe {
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
        make.tagged(dnnl.dnnl_a, size),
        engine,
        make.typed(dnnl.dnnl_bf16, dnnl.dnnl_a, size),
        engine,
        attributes);
  }
}
