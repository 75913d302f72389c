package dflow.internal.engine;

import dflow.DflowException;
import dflow.SetupException;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Lane;
import dflow.internal.graph.Program;
import java.nio.FloatBuffer;
import java.util.Deque;
import java.util.List;
import java.util.ServiceLoader;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.function.Consumer;
import java.util.function.Function;

/** The root of a scope: an open backend, and one lane for each call that has run at once. */
public final class Device extends Resource {
  /** OpenMP ends the process if it cannot start a thread. */
  private static final int MAX_THREADS = 1024;

  private final Backend backend;
  private final Deque<Lane> idle = new ConcurrentLinkedDeque<>();

  private Device(Backend backend) {
    super("This scope is closed. Open a new one.");
    this.backend = backend;
  }

  /** Opens the backend that serves a device. */
  public static Device open(String device, int threads) {
    if (threads < 1 || threads > MAX_THREADS) {
      throw new DflowException(
          "threads must be from 1 to " + MAX_THREADS + ", got " + threads + ".");
    }
    for (Backend.Provider provider :
        ServiceLoader.load(Backend.Provider.class, Device.class.getClassLoader())) {
      if (provider.device().equals(device)) {
        return new Device(provider.open(threads));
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

  /** {@link #withLane}, for work with no result. */
  Void inLane(Consumer<Lane> work) {
    return withLane(
        lane -> {
          work.accept(lane);
          return null;
        });
  }

  /** Lends a lane. What the work allocates in it dies when the work returns. */
  <T> T withLane(Function<Lane, T> work) {
    Lane lane = idle.pollFirst();
    if (lane == null) {
      lane = new Lane(backend.openKernels(), new Arena(backend));
    }
    try {
      lane.kernels().begin();
      T result = work.apply(lane);
      lane.arena().reset();
      return result;
    } catch (RuntimeException | Error failure) {
      lane.arena().close();
      throw failure;
    } finally {
      lane.kernels().end();
      idle.addFirst(lane);
    }
  }

  @Override
  protected void release() {
    for (Lane lane : idle) {
      lane.arena().close();
      lane.kernels().close();
    }
    idle.clear();
    backend.close();
  }
}
