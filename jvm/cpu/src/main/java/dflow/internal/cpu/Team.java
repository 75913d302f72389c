package dflow.internal.cpu;

import dflow.internal.backend.Block;
import dflow.internal.backend.NativeMemory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntConsumer;

/**
 * A caller and its helper threads, which start when first needed. The helpers wait in native code,
 * and do the kernels' work there. They come back to Java only for {@link #forEach}.
 */
final class Team implements AutoCloseable {
  /** As in team.h. */
  static final int MOST_PARTS = 128;

  private final int members;
  private final Block memory;
  private final List<Thread> helpers = new ArrayList<>();
  private final AtomicInteger next = new AtomicInteger();
  private volatile IntConsumer work;
  private volatile int tasks;
  private Throwable failure;
  private int failedTask;

  Team(int members) {
    this.members = members;
    memory = NativeMemory.allocate((int) (Native.teamBytes() / Float.BYTES));
    Native.openTeam(memory.address(), members);
  }

  /** The address for the kernels, with up to {@code wanted} threads in all. */
  long with(int wanted) {
    while (helpers.size() + 1 < Math.min(wanted, members)) {
      int member = helpers.size() + 1;
      Thread helper = new Thread(() -> serve(member), "dflow-helper");
      helper.setDaemon(true);
      helper.start();
      helpers.add(helper);
    }
    return memory.address();
  }

  /** Runs numbered tasks on up to {@code wanted} threads, and throws the earliest one's failure. */
  void forEach(int count, int wanted, IntConsumer task) {
    long address = with(wanted);
    failure = null;
    tasks = count;
    next.set(0);
    work = task;
    Native.post(address, Math.min(wanted, members));
    drain();
    Native.join(address);
    work = null;
    if (failure instanceof Error error) {
      throw error;
    } else if (failure != null) {
      throw (RuntimeException) failure;
    }
  }

  private void serve(int member) {
    while (Native.serve(memory.address(), member)) {
      drain();
    }
  }

  private void drain() {
    int number = 0;
    try {
      while ((number = next.getAndIncrement()) < tasks) {
        work.accept(number);
      }
    } catch (RuntimeException | Error thrown) {
      fail(number, thrown);
    }
  }

  /** Keeps the earliest task's failure, so that an error does not depend on timing. */
  private synchronized void fail(int number, Throwable thrown) {
    if (failure == null || number < failedTask) {
      failure = thrown;
      failedTask = number;
    }
  }

  @Override
  public void close() {
    Native.dismiss(memory.address());
    boolean interrupted = false;
    for (Thread helper : helpers) {
      while (helper.isAlive()) {
        try {
          helper.join();
        } catch (InterruptedException early) {
          interrupted = true; // The memory must outlive the helpers all the same.
        }
      }
    }
    Native.closeTeam(memory.address());
    memory.release().run();
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
