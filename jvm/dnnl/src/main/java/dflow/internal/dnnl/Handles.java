package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.dnnl_out_of_memory;
import static org.bytedeco.dnnl.global.dnnl.dnnl_success;
import static org.bytedeco.dnnl.global.dnnl.dnnl_unimplemented;

import dflow.DflowException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.atomic.AtomicLong;

/** Objects that oneDNN's C functions made, which nothing else frees. They close newest first. */
final class Handles implements AutoCloseable {
  private static final AtomicLong LIVE = new AtomicLong();

  private final Deque<Runnable> destructors = new ArrayDeque<>();

  /** How many objects are alive in the whole process. */
  static long live() {
    return LIVE.get();
  }

  /** Turns a failing status into an error that says what was asked for. */
  static void check(int status, Object request) {
    if (status != dnnl_success) {
      String reason =
          status == dnnl_out_of_memory
              ? "out of memory"
              : status == dnnl_unimplemented ? "not implemented on this CPU" : "status " + status;
      throw new DflowException("oneDNN refused " + request + ": " + reason + ".");
    }
  }

  /** Checks the status of a creation, and takes over what it made. */
  void own(int status, Object request, Runnable destructor) {
    check(status, request);
    destructors.push(destructor);
    LIVE.incrementAndGet();
  }

  @Override
  public void close() {
    while (!destructors.isEmpty()) {
      destructors.pop().run();
      LIVE.decrementAndGet();
    }
  }
}
