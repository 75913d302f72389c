package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_destroy;

import dflow.internal.cpu.Handles;
import java.util.function.ToIntFunction;
import org.bytedeco.dnnl.dnnl_memory_desc;

/** Short-lived memory descriptors, freed together. */
final class Descriptors implements AutoCloseable {
  private final Handles handles = new Handles();

  /** One that a C function fills in. An error names the request. */
  dnnl_memory_desc own(Object request, ToIntFunction<dnnl_memory_desc> create) {
    dnnl_memory_desc made = new dnnl_memory_desc();
    handles.own(create.applyAsInt(made), request, () -> dnnl_memory_desc_destroy(made));
    return made;
  }

  @Override
  public void close() {
    handles.close();
  }
}
