package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.dnnl_f32;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_blob;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_strides;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_tag;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_destroy;

import dflow.dnnl.MemoryDescriptor;
import java.util.List;
import java.util.function.ToIntFunction;
import org.bytedeco.dnnl.dnnl_memory_desc;

/** Short-lived memory descriptors, freed together. They are float32 unless they say otherwise. */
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

  dnnl_memory_desc of(MemoryDescriptor value) {
    long[] dims = unboxed(value.dims());
    int type = Formats.type(value.type());
    return make(
        value,
        made ->
            value.format() == null
                ? dnnl_memory_desc_create_with_strides(
                    made, dims.length, dims, type, unboxed(value.strides()))
                : dnnl_memory_desc_create_with_tag(
                    made, dims.length, dims, type, Formats.tag(value.format())));
  }

  private static long[] unboxed(List<Long> values) {
    return values.stream().mapToLong(Long::longValue).toArray();
  }

  private dnnl_memory_desc make(ToIntFunction<dnnl_memory_desc> create) {
    return make("a memory descriptor", create);
  }

  private dnnl_memory_desc make(Object request, ToIntFunction<dnnl_memory_desc> create) {
    dnnl_memory_desc made = new dnnl_memory_desc();
    handles.own(create.applyAsInt(made), request, () -> dnnl_memory_desc_destroy(made));
    return made;
  }

  @Override
  public void close() {
    handles.close();
  }
}
