package dflow.internal.cpu;

import dflow.internal.cpu.onednn.Descriptors;
import dflow.internal.cpu.onednn.Recipe;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/** Adds {@code [depth, rows]ᵀ · [depth, columns]} to its result. The factors are bfloat16. */
record OuterProducts(int depth, int rows, int columns) implements Recipe {
  @Override
  public int[] arguments() {
    return new int[] {dnnl.DNNL_ARG_SRC, dnnl.DNNL_ARG_WEIGHTS, dnnl.DNNL_ARG_DST};
  }

  @Override
  public int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    return dnnl.dnnl_matmul_primitive_desc_create(
        result,
        engine,
        make.typed(dnnl.dnnl_bf16, dnnl.dnnl_ba, rows, depth),
        make.typed(dnnl.dnnl_bf16, dnnl.dnnl_ab, depth, columns),
        null,
        make.tagged(dnnl.dnnl_ab, rows, columns),
        make.adding(attributes));
  }
}
