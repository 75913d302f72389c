package dflow;

import dflow.internal.backend.NativeMemory;
import dflow.internal.engine.Device;
import dflow.internal.engine.Scopes;

/**
 * The owner of native memory. Closing it waits for running calls, then frees everything that was
 * made in it, newest first.
 */
public final class Scope implements AutoCloseable {
  static {
    Scopes.register(scope -> scope.device);
  }

  private final Device device;

  private Scope(Device device) {
    this.device = device;
  }

  /** A scope on the CPU, whose calls use every core that the process may. */
  public static Scope cpu() {
    return cpu(Runtime.getRuntime().availableProcessors());
  }

  /** A scope on the CPU, whose calls each use up to {@code threads} threads. */
  public static Scope cpu(int threads) {
    return new Scope(Device.open("cpu", threads));
  }

  /** The native bytes that all open scopes hold. */
  public static long memory() {
    return NativeMemory.liveBytes();
  }

  /** Puts a model's weights in this scope, ready to run. */
  public Network compile(Model model) {
    return new Network(model, device.compile(model.program, model.parameters));
  }

  /** Frees everything. Closing twice is harmless. */
  @Override
  public void close() {
    device.close();
  }
}
