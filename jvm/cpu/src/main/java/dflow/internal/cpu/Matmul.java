package dflow.internal.cpu;

import dflow.internal.cpu.onednn.Descriptors;
import dflow.internal.cpu.onednn.Layout;
import dflow.internal.cpu.onednn.Recipe;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/**
 * {@code [rows, inputs] · [inputs, outputs]} in bfloat16, with float32 sums.
 *
 * @param stride that of the result's rows
 * @param weights the second factor's layout, or null to let oneDNN choose
 * @param adds whether the product is added to the result
 */
record Matmul(
    int rows, int inputs, int outputs, int stride, Layout weights, boolean biased, boolean adds)
    implements Recipe {
  static final int WEIGHTS = 1;

  @Override
  public int[] arguments() {
    return new int[] {
      dnnl.DNNL_ARG_SRC, dnnl.DNNL_ARG_WEIGHTS, dnnl.DNNL_ARG_BIAS, dnnl.DNNL_ARG_DST
    };
  }

  @Override
  public int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    dnnl_memory_desc factor =
        weights == null
            ? make.typed(dnnl.dnnl_bf16, dnnl.dnnl_format_tag_any, inputs, outputs)
            : make.of(weights);
    return dnnl.dnnl_matmul_primitive_desc_create(
        result,
        engine,
        make.typed(dnnl.dnnl_bf16, dnnl.dnnl_ab, rows, inputs),
        factor,
        biased ? make.tagged(dnnl.dnnl_ab, 1, outputs) : null,
        make.strided(rows, outputs, stride, 1),
        adds ? make.adding(attributes) : attributes);
  }
}
