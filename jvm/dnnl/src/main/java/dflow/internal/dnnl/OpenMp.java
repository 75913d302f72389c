package dflow.internal.dnnl;

import com.sun.jna.Callback;
import com.sun.jna.CallbackThreadInitializer;
import com.sun.jna.Function;
import com.sun.jna.Native;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntConsumer;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;

/**
 * The threads that oneDNN computes on. OpenMP keeps a team and its size for each calling thread,
 * and shares them with other libraries such as PyTorch, so the size is put back after each call.
 */
final class OpenMp {
  private static final Function GET = find("omp_get_max_threads");
  private static final Function SET = find("omp_set_num_threads");
  private static final Function PARALLEL = find("GOMP_parallel");

  /** What each thread of a team runs. JNA needs it to be public. */
  public interface Member extends Callback {
    /** Takes tasks until none is left. */
    void invoke(com.sun.jna.Pointer unused);
  }

  private final int threads;
  private final AtomicInteger remaining = new AtomicInteger();
  private int before;
  private int current;
  private Member member;
  private volatile IntConsumer work;
  private volatile Throwable failure;

  OpenMp(int threads) {
    this.threads = threads;
    before = threads;
    current = threads;
  }

  /** The function, or null where oneDNN was built without OpenMP. */
  private static Function find(String name) {
    Pointer address = Loader.addressof(name);
    return address == null
        ? null
        : Function.getFunction(new com.sun.jna.Pointer(address.address()));
  }

  void enter() {
    before = GET == null ? threads : GET.invokeInt(null);
    current = before;
    resize(threads);
  }

  /** Sets whether the next primitives use the whole team, or the calling thread alone. */
  void share(boolean worthSharing) {
    resize(worthSharing ? threads : 1);
  }

  void leave() {
    resize(before);
  }

  /**
   * Runs numbered tasks on the team. A pool of Java's own would compete for the cores, because
   * OpenMP's threads spin for milliseconds after each primitive.
   */
  void forEach(int tasks, IntConsumer task) {
    if (tasks < 2 || threads < 2 || PARALLEL == null) {
      for (int number = 0; number < tasks; number++) {
        task.accept(number);
      }
      return;
    }
    if (member == null) {
      member = unused -> drain();
      Native.setCallbackThreadInitializer(member, new CallbackThreadInitializer(true, false));
    }
    failure = null;
    remaining.set(tasks);
    work = task;
    PARALLEL.invokeVoid(new Object[] {member, null, threads, 0});
    work = null;
    if (failure instanceof Error error) {
      throw error;
    } else if (failure != null) {
      throw (RuntimeException) failure;
    }
  }

  private void drain() {
    try {
      for (int number; (number = remaining.decrementAndGet()) >= 0; ) {
        work.accept(number);
      }
    } catch (RuntimeException | Error thrown) {
      failure = thrown;
    }
  }

  private void resize(int count) {
    if (SET != null && count != current) {
      SET.invokeVoid(new Object[] {count});
      current = count;
    }
  }
}
