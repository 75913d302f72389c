package dflow.internal.cpu;

import dflow.DflowException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.atomic.AtomicLong;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_stream;
import org.bytedeco.dnnl.global.dnnl;

/** Objects that oneDNN's C functions made, which nothing else frees. They close newest first. */
public final class Handles implements AutoCloseable {
  private static final AtomicLong LIVE = new AtomicLong();

  private final Deque<Runnable> destructors = new ArrayDeque<>();

  /** How many objects are alive in the whole process. */
  public static long live() {
    return LIVE.get();
  }

  /** Turns a failing status into an error that says what was asked for. */
  public static void check(int status, Object request) {
    if (status != dnnl.dnnl_success) {
      String reason =
          status == dnnl.dnnl_out_of_memory
              ? "out of memory"
              : status == dnnl.dnnl_unimplemented
                  ? "not implemented on this CPU"
                  : "status " + status;
      throw new DflowException("oneDNN refused " + request + ": " + reason + ".");
    }
  }

  /** Checks the status of a creation, and takes over what it made. */
  public void own(int status, Object request, Runnable destructor) {
    check(status, request);
    destructors.push(destructor);
    LIVE.incrementAndGet();
  }

  /** Makes a stream, and takes it over. */
  public dnnl_stream stream(dnnl_engine engine) {
    dnnl_stream made = new dnnl_stream();
    own(
        dnnl.dnnl_stream_create(made, engine, dnnl.dnnl_stream_default_flags),
        "a stream",
        () -> dnnl.dnnl_stream_destroy(made));
    return made;
  }

  /**
   * Makes a primitive's attributes, and takes them over. oneDNN's defaults will not do: its own
   * scratchpad is neither counted nor safe across threads, and its math mode follows the
   * environment.
   *
   * @param mathMode one of oneDNN's {@code dnnl_fpmath_mode} constants
   */
  public dnnl_primitive_attr attributes(int mathMode) {
    String request = "the attributes for math mode " + mathMode;
    dnnl_primitive_attr made = new dnnl_primitive_attr();
    own(
        dnnl.dnnl_primitive_attr_create(made),
        request,
        () -> dnnl.dnnl_primitive_attr_destroy(made));
    check(dnnl.dnnl_primitive_attr_set_fpmath_mode(made, mathMode), request);
    check(
        dnnl.dnnl_primitive_attr_set_scratchpad_mode(made, dnnl.dnnl_scratchpad_mode_user),
        request);
    return made;
  }

  @Override
  public void close() {
    while (!destructors.isEmpty()) {
      destructors.pop().run();
      LIVE.decrementAndGet();
    }
  }
}
