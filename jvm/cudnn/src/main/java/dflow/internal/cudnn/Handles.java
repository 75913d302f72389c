package dflow.internal.cudnn;

import dflow.DflowException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;

/**
 * What NVIDIA's functions made, which nothing else frees. It closes newest first. A failure to free
 * one thing must not leak the rest, so the first is kept for {@link #report}.
 */
final class Handles implements AutoCloseable {
  private final Deque<Runnable> destructors = new ArrayDeque<>();
  private final AtomicReference<DflowException> failure;

  Handles() {
    this(new AtomicReference<>());
  }

  private Handles(AtomicReference<DflowException> failure) {
    this.failure = failure;
  }

  /** Handles that close by themselves, and whose failures this reports. */
  Handles branch() {
    return new Handles(failure);
  }

  void own(Runnable destructor) {
    destructors.push(destructor);
  }

  /** Makes something that owns handles. If that fails, frees those that it got. */
  <T> T build(Supplier<T> maker) {
    try {
      return maker.get();
    } catch (RuntimeException | Error error) {
      close();
      throw error;
    }
  }

  @Override
  public void close() {
    while (!destructors.isEmpty()) {
      try {
        destructors.pop().run();
      } catch (DflowException error) {
        failure.compareAndSet(null, error);
      }
    }
  }

  void report() {
    if (failure.get() != null) {
      throw failure.get();
    }
  }
}
