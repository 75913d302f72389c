package dflow.internal.dnnl;

import com.sun.jna.Callback;
import com.sun.jna.CallbackThreadInitializer;
import com.sun.jna.Function;
import com.sun.jna.Native;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntConsumer;

/**
 * The threads that oneDNN computes on. OpenMP keeps a team and its size for each calling thread,
 * and shares them with other libraries such as PyTorch, so the size is put back after each call.
 */
final class OpenMp {
  // All are null where oneDNN was built without OpenMP.
  private static final Function GET = Functions.find("omp_get_max_threads");
  private static final Function SET = Functions.find("omp_set_num_threads");
  private static final Function PARALLEL = Functions.find("GOMP_parallel");

  /** Whether the thread is running a task of {@link #forEach}, and so must work alone. */
  private static final ThreadLocal<Boolean> IN_TEAM = ThreadLocal.withInitial(() -> false);

  /** What each thread of a team runs. JNA needs it to be public. */
  public interface Member extends Callback {
    /** Takes tasks until none is left. */
    void invoke(com.sun.jna.Pointer unused);
  }

  private final int threads;
  private final AtomicInteger next = new AtomicInteger();

  /** The calling thread's own team size, or 0 while this call has not needed to ask. */
  private int before;

  private int current;
  private Member member;
  private volatile IntConsumer work;
  private volatile int count;
  private Throwable failure;
  private int failedTask;

  OpenMp(int threads) {
    this.threads = threads;
  }

  /** Whether {@link #forEach} can run tasks side by side. */
  static boolean available() {
    return PARALLEL != null;
  }

  /** Whether work that is worth sharing can be shared now. */
  boolean helps(boolean worthSharing) {
    return worthSharing && threads > 1 && !IN_TEAM.get();
  }

  /** Sets whether the next primitives use the whole team, or the calling thread alone. */
  void share(boolean worthSharing) {
    if (SET != null && !IN_TEAM.get()) {
      if (before == 0) {
        before = GET.invokeInt(null);
        current = before;
      }
      resize(worthSharing ? threads : 1);
    }
  }

  void leave() {
    if (before > 0) {
      resize(before);
      before = 0;
    }
  }

  /**
   * Runs numbered tasks on the team. A pool of Java's own would compete for the cores, because
   * OpenMP's threads spin for milliseconds after each primitive.
   */
  void forEach(int tasks, IntConsumer task) {
    if (!helps(tasks > 1) || !available()) {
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
    count = tasks;
    next.set(0);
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
    IN_TEAM.set(true);
    int number = 0;
    try {
      // This lasts until the team ends, and keeps new primitives from counting on more threads.
      SET.invokeVoid(new Object[] {1});
      while ((number = next.getAndIncrement()) < count) {
        work.accept(number);
      }
    } catch (RuntimeException | Error thrown) {
      fail(number, thrown);
    } finally {
      IN_TEAM.set(false);
    }
  }

  /** Keeps the earliest task's failure, so that an error does not depend on timing. */
  private synchronized void fail(int number, Throwable thrown) {
    if (failure == null || number < failedTask) {
      failure = thrown;
      failedTask = number;
    }
  }

  private void resize(int size) {
    if (size != current) {
      SET.invokeVoid(new Object[] {size});
      current = size;
    }
  }
}
