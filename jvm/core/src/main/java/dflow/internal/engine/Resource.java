package dflow.internal.engine;

import dflow.ClosedException;
import dflow.internal.backend.Workspace;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * A node in a scope's tree of owners. Closing waits for running calls, closes the children from the
 * newest, then frees the node's own memory. So a call on a child may use its ancestors' memory.
 */
public abstract class Resource implements AutoCloseable {
  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  private final Set<Resource> children = new LinkedHashSet<>();
  private final String closedMessage;
  private volatile Resource owner;
  private boolean closed;

  /** An open node with no owner yet. The message is for whoever uses it after closing. */
  protected Resource(String closedMessage) {
    this.closedMessage = closedMessage;
  }

  /** Frees this node's own memory. */
  protected abstract void release();

  /** Runs an action, during which this cannot close. */
  public final <T> T whileOpen(Supplier<T> action) {
    lock.readLock().lock();
    try {
      if (closed) {
        throw new ClosedException(closedMessage);
      }
      return action.get();
    } finally {
      lock.readLock().unlock();
    }
  }

  /** Does work in one of the device's workspaces, during which this cannot close. */
  public final void call(Device device, Consumer<Workspace> work) {
    whileOpen(() -> device.inWorkspace(work));
  }

  /** Takes over an empty child and has it filled. If that fails, frees whatever it got. */
  public final <T extends Resource> T adopt(T child, Runnable fill) {
    Resource adopted = child;
    return whileOpen(
        () -> {
          try {
            fill.run();
          } catch (RuntimeException | Error failure) {
            child.close();
            throw failure;
          }
          adopted.owner = this;
          synchronized (children) {
            children.add(child);
          }
          return child;
        });
  }

  /** Closing twice is harmless. */
  @Override
  public final void close() {
    lock.writeLock().lock();
    try {
      if (!closed) {
        closed = true;
        closeChildren();
        release();
        if (owner != null) {
          synchronized (owner.children) {
            owner.children.remove(this);
          }
        }
      }
    } finally {
      lock.writeLock().unlock();
    }
  }

  private void closeChildren() {
    List<Resource> open;
    synchronized (children) {
      open = new ArrayList<>(children);
    }
    for (int index = open.size() - 1; index >= 0; index--) {
      open.get(index).close();
    }
  }
}
