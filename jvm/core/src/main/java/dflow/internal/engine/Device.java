package dflow.internal.engine;

import dflow.DflowException;
import dflow.SetupException;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Backend;
import dflow.internal.backend.NativeLibraries;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Workspace;
import dflow.internal.graph.Program;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.ServiceLoader;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.function.Consumer;
import java.util.function.Function;

/** The root of a scope: an open backend, and one workspace for each call that has run at once. */
public final class Device extends Resource {
  private static final int MAX_THREADS = 1024;

  private final Backend backend;
  private final Deque<Workspace> idle = new ConcurrentLinkedDeque<>();

  /** Takes over an open backend. */
  public Device(Backend backend) {
    super("This scope is closed. Open a new one.");
    this.backend = backend;
  }

  /** Opens the backend that serves a device. */
  public static Device open(String device, int threads, Precision precision) {
    if (threads < 1 || threads > MAX_THREADS) {
      throw new DflowException(
          "threads must be from 1 to " + MAX_THREADS + ", got " + threads + ".");
    }
    NativeLibraries.prepare();
    for (Backend.Provider provider :
        ServiceLoader.load(Backend.Provider.class, Device.class.getClassLoader())) {
      if (provider.device().equals(device)) {
        return new Device(provider.open(threads, precision));
      }
    }
    throw new SetupException(
        "No backend for device '" + device + "' is on the class path. The CPU's is dflow-dnnl.",
        null);
  }

  /** The backend's library and hardware. */
  public String describe() {
    return whileOpen(backend::describe);
  }

  /** Puts a program's parameters, given in its order, on the device. */
  public Executable compile(Program program, List<FloatBuffer> parameters) {
    Executable executable = new Executable(this, program);
    return adopt(executable, () -> executable.load(parameters));
  }

  /** The backend, for as long as this is open. */
  public Backend backend() {
    return backend;
  }

  /** Refuses a precision that is for inference alone. */
  public void requireGradients() {
    if (!backend.trains()) {
      throw new DflowException(
          "The precision int8 is for inference, and gives no gradients. Train in float32, and then"
              + " run the model in int8.");
    }
  }

  /** {@link #withWorkspace}, for work with no result. */
  Void inWorkspace(Consumer<Workspace> work) {
    return withWorkspace(
        workspace -> {
          work.accept(workspace);
          return null;
        });
  }

  /** Lends a workspace. What the work allocates in it dies when the work returns. */
  <T> T withWorkspace(Function<Workspace, T> work) {
    return withWorkers(1, workers -> work.apply(workers.workspaces().get(0)));
  }

  /**
   * Lends several workspaces. They come back in order, so that each keeps its part in the next
   * call.
   */
  <T> T withWorkers(int size, Function<Workers, T> work) {
    List<Workspace> workspaces = new ArrayList<>(size);
    try {
      while (workspaces.size() < size) {
        Workspace workspace = idle.pollFirst();
        workspaces.add(
            workspace == null
                ? new Workspace(backend.openKernels(), new Arena(backend))
                : workspace);
      }
      workspaces.get(0).kernels().begin();
      try {
        T result = work.apply(new Workers(workspaces));
        for (Workspace workspace : workspaces) {
          workspace.kernels().await();
          workspace.arena().reset();
        }
        return result;
      } finally {
        workspaces.get(0).kernels().end();
      }
    } catch (RuntimeException | Error failure) {
      for (Workspace workspace : workspaces) {
        workspace.arena().close();
        workspace.kernels().shrink();
      }
      throw failure;
    } finally {
      for (int number = workspaces.size() - 1; number >= 0; number--) {
        idle.addFirst(workspaces.get(number));
      }
    }
  }

  @Override
  protected void release() {
    for (Workspace workspace : idle) {
      workspace.arena().close();
      workspace.kernels().close();
    }
    idle.clear();
    backend.close();
  }
}
