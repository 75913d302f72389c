package dflow.internal.dnnl;

import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.global.dnnl;

/** Copies some columns of a float32 matrix, whose rows have a stride, to a dense one of a type. */
record Narrow(int rows, int columns, int stride, int type) implements Reordering {
  @Override
  public dnnl_memory_desc source(Descriptors make) {
    return make.strided(rows, columns, stride, 1);
  }

  @Override
  public dnnl_memory_desc destination(Descriptors make) {
    return make.typed(type, dnnl.dnnl_ab, rows, columns);
  }
}
