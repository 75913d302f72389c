package dflow.internal.cpu;

import dflow.internal.cpu.onednn.Descriptors;
import dflow.internal.cpu.onednn.Layout;
import dflow.internal.cpu.onednn.Reordering;
import org.bytedeco.dnnl.dnnl_memory_desc;

/** A copy from one layout to another. */
record Reorder(Layout from, Layout to) implements Reordering {
  @Override
  public dnnl_memory_desc source(Descriptors make) {
    return make.of(from);
  }

  @Override
  public dnnl_memory_desc destination(Descriptors make) {
    return make.of(to);
  }
}
