package dflow.internal.cpu.onednn;

import static org.bytedeco.dnnl.global.dnnl.dnnl_f32;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_blob;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_strides;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_create_with_tag;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_destroy;

import java.util.function.ToIntFunction;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_post_ops;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.global.dnnl;

/** Short-lived memory descriptors, freed together. They are float32 unless they say otherwise. */
public final class Descriptors implements AutoCloseable {
  private final Handles handles = new Handles();

  public dnnl_memory_desc tagged(int tag, long... dims) {
    return typed(dnnl_f32, tag, dims);
  }

  public dnnl_memory_desc typed(int type, int tag, long... dims) {
    return own(made -> dnnl_memory_desc_create_with_tag(made, dims.length, dims, type, tag));
  }

  /** A matrix with these steps from one row, and from one column, to the next. */
  public dnnl_memory_desc strided(long rows, long columns, long rowStep, long columnStep) {
    long[] dims = {rows, columns};
    long[] strides = {rowStep, columnStep};
    return own(made -> dnnl_memory_desc_create_with_strides(made, 2, dims, dnnl_f32, strides));
  }

  public dnnl_memory_desc of(Layout layout) {
    return own(made -> dnnl_memory_desc_create_with_blob(made, layout.blob()));
  }

  /** The same attributes, for a primitive that adds to its result. */
  public dnnl_primitive_attr adding(dnnl_primitive_attr attributes) {
    String request = "a sum into the result";
    dnnl_primitive_attr copy = new dnnl_primitive_attr();
    handles.own(
        dnnl.dnnl_primitive_attr_clone(copy, attributes),
        request,
        () -> dnnl.dnnl_primitive_attr_destroy(copy));
    dnnl_post_ops after = new dnnl_post_ops();
    handles.own(dnnl.dnnl_post_ops_create(after), request, () -> dnnl.dnnl_post_ops_destroy(after));
    Handles.check(dnnl.dnnl_post_ops_append_sum(after, 1f, 0, dnnl.dnnl_data_type_undef), request);
    Handles.check(dnnl.dnnl_primitive_attr_set_post_ops(copy, after), request);
    return copy;
  }

  private dnnl_memory_desc own(ToIntFunction<dnnl_memory_desc> create) {
    return own("a memory descriptor", create);
  }

  /** One that a C function fills in. An error names the request. */
  public dnnl_memory_desc own(Object request, ToIntFunction<dnnl_memory_desc> create) {
    dnnl_memory_desc made = new dnnl_memory_desc();
    handles.own(create.applyAsInt(made), request, () -> dnnl_memory_desc_destroy(made));
    return made;
  }

  @Override
  public void close() {
    handles.close();
  }
}
