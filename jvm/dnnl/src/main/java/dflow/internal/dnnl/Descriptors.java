package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.dnnl_f32;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_blob;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_strides;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_tag;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_destroy;

import java.util.function.ToIntFunction;
import org.bytedeco.dnnl.dnnl_memory_desc;

/** Short-lived float32 memory descriptors, freed together. */
final class Descriptors implements AutoCloseable {
  private final Handles handles = new Handles();

  dnnl_memory_desc tagged(int tag, long... dims) {
    return make(made -> dnnl_memory_desc_create_with_tag(made, dims.length, dims, dnnl_f32, tag));
  }

  dnnl_memory_desc matrix(long rows, long columns, long rowStride, long columnStride) {
    long[] dims = {rows, columns};
    long[] strides = {rowStride, columnStride};
    return make(made -> dnnl_memory_desc_create_with_strides(made, 2, dims, dnnl_f32, strides));
  }

  dnnl_memory_desc of(Layout layout) {
    return make(made -> dnnl_memory_desc_create_with_blob(made, layout.blob()));
  }

  private dnnl_memory_desc make(ToIntFunction<dnnl_memory_desc> create) {
    dnnl_memory_desc made = new dnnl_memory_desc();
    handles.own(
        create.applyAsInt(made), "a memory descriptor", () -> dnnl_memory_desc_destroy(made));
    return made;
  }

  @Override
  public void close() {
    handles.close();
  }
}
