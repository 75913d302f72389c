package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_DST;
import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_SRC;
import static org.bytedeco.dnnl.global.dnnl.dnnl_reorder_primitive_desc_create;

import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;

/** A copy from one layout to another. */
record Reorder(Layout from, Layout to) implements Recipe {
  @Override
  public int[] arguments() {
    return new int[] {DNNL_ARG_SRC, DNNL_ARG_DST};
  }

  @Override
  public int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    return dnnl_reorder_primitive_desc_create(
        result, make.of(from), engine, make.of(to), engine, attributes);
  }
}
