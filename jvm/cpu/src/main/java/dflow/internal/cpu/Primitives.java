package dflow.internal.cpu;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.onednn.Descriptors;
import dflow.internal.cpu.onednn.Handles;
import dflow.internal.cpu.onednn.Layout;
import dflow.internal.cpu.onednn.Primitive;
import dflow.internal.cpu.onednn.Recipe;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.dnnl_stream;
import org.bytedeco.dnnl.global.dnnl;

/** One thread's stream, scratchpad and most recently used primitives. */
final class Primitives implements AutoCloseable {
  /** Enough for every block of rows of a dozen matrices, forward and backward. */
  private static final int CAPACITY = 1024;

  private static final int EVICTIONS_BETWEEN_TRIMS = 256;

  /** For whatever a caller makes between two primitives. */
  final Arena spare;

  private final Map<Recipe, Primitive> cache = new LinkedHashMap<>(16, 0.75f, true);
  private final Handles handles = new Handles();
  private final dnnl_stream stream;
  private final dnnl_primitive_attr attributes;
  private final dnnl_engine engine;
  private final Arena arena;
  private Tensor scratchpad;
  private long evictions;
  private Kernels.Listener listener;

  Primitives(Backend backend, dnnl_engine engine) {
    this.engine = engine;
    arena = new Arena(backend);
    spare = new Arena(backend);
    stream = handles.stream(engine);
    attributes = handles.attributes(dnnl.dnnl_fpmath_mode_strict);
  }

  /** The primitive for a recipe. It stays valid over the next few requests, not for ever. */
  private Primitive get(Recipe recipe) {
    Primitive primitive = cache.get(recipe);
    if (primitive == null) {
      if (cache.size() == CAPACITY) {
        Iterator<Primitive> oldest = cache.values().iterator();
        oldest.next().close();
        oldest.remove();
        // Replacing primitives fragments the heap, and the process would keep growing.
        if (++evictions % EVICTIONS_BETWEEN_TRIMS == 0) {
          Native.returnFreePages();
        }
      }
      primitive = new Primitive(recipe, engine, attributes);
      cache.put(recipe, primitive);
    }
    return primitive;
  }

  /** The layout that oneDNN would choose for an argument. This makes no primitive. */
  Layout layout(Recipe recipe, int position) {
    dnnl_primitive_desc descriptor = new dnnl_primitive_desc();
    try (Descriptors make = new Descriptors();
        Handles owner = new Handles()) {
      owner.own(
          recipe.describe(descriptor, engine, attributes, make),
          recipe,
          () -> dnnl.dnnl_primitive_desc_destroy(descriptor));
      int argument = recipe.arguments()[position];
      return new Layout(
          dnnl.dnnl_primitive_desc_query_md(descriptor, dnnl.dnnl_query_exec_arg_md, argument));
    }
  }

  void run(Recipe recipe, Tensor... tensors) {
    Primitive primitive = get(recipe);
    if (scratchpad == null || scratchpad.size() < primitive.scratchpadSize()) {
      scratchpad = null;
      arena.close();
      scratchpad = arena.allocate(primitive.scratchpadSize(), 1);
    }
    long start = listener == null ? 0 : System.nanoTime();
    primitive.execute(stream, scratchpad, tensors);
    if (listener != null) {
      Reports.send(listener, primitive, Math.max(1, System.nanoTime() - start));
    }
  }

  void listen(Kernels.Listener next) {
    listener = next;
  }

  @Override
  public void close() {
    cache.values().forEach(Primitive::close);
    cache.clear();
    spare.close();
    arena.close();
    handles.close();
  }
}
