package dflow.internal.cpu;

import dflow.internal.cpu.onednn.Descriptors;
import dflow.internal.cpu.onednn.Reordering;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.global.dnnl;

/**
 * Copies some columns of a float32 matrix, whose rows have a stride, to a dense one in bfloat16.
 */
record Narrow(int rows, int columns, int stride) implements Reordering {
  @Override
  public dnnl_memory_desc source(Descriptors make) {
    return make.strided(rows, columns, stride, 1);
  }

  @Override
  public dnnl_memory_desc destination(Descriptors make) {
    return make.typed(dnnl.dnnl_bf16, dnnl.dnnl_ab, rows, columns);
  }
}
