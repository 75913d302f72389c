package dflow;

import static dflow.internal.Arguments.given;

import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Precision;
import dflow.internal.engine.Device;
import dflow.internal.engine.Scopes;
import java.util.Map;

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
    return open("cpu", threads, "float32");
  }

  /**
   * A scope with every setting, as in Python.
   *
   * @param device {@code cpu} or {@code cuda}
   * @param precision such as {@code float32}, {@code bfloat16} or {@code int8}
   * @throws SetupException if the class path or the machine cannot serve those
   */
  public static Scope open(String device, int threads, String precision) {
    return new Scope(Device.open(given("device", device), threads, Precision.named(precision)));
  }

  /** The native bytes that all open scopes hold. */
  public static long memory() {
    return NativeMemory.liveBytes();
  }

  /** Puts a model's weights in this scope, ready to run. */
  public Network compile(Model model) {
    return new Network(given("model", model), device.compile(model.program, model.parameters));
  }

  /** Starts to train a copy of a model that has one output, with a seed of 0. */
  public Training train(Model model, Loss loss, Optimizer optimizer) {
    return train(model, Named.lone("outputs", given("model", model).outputs(), loss), optimizer, 0);
  }

  /**
   * Starts to train a copy of a model.
   *
   * @param losses one for each output, by name
   * @param seed fixes the order of the rows and the dropout masks
   */
  public Training train(Model model, Map<String, Loss> losses, Optimizer optimizer, long seed) {
    return new Training(device, given("model", model), losses, optimizer, seed);
  }

  /** Frees everything. Closing twice is harmless. */
  @Override
  public void close() {
    device.close();
  }
}
