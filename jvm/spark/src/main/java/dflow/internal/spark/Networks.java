package dflow.internal.spark;

import dflow.Network;
import dflow.Scope;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Function;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;

/** The networks of one executor. Its tasks and queries share them, so a model is opened once. */
public final class Networks {
  /** Past this many, those that have been idle longest are closed. */
  private static final int KEPT = 8;

  private static final class Shared {
    final Network network;
    int users;

    Shared(Network network) {
      this.network = network;
    }
  }

  private static final Map<String, Scope> SCOPES = new HashMap<>();
  private static final Map<String, Shared> OPEN = new LinkedHashMap<>(KEPT, 1, true);
  private static long opened;

  private Networks() {}

  /** How many times this JVM has opened a model for scoring. */
  public static synchronized long opened() {
    return opened;
  }

  /** A scope that lasts as long as the executor, with as many threads as this task has cores. */
  static synchronized Scope scope(Shipment model) {
    TaskContext task = TaskContext.get(); // The driver itself scores a small local frame.
    int threads = task == null ? 1 : task.cpus();
    return SCOPES.computeIfAbsent(
        threads + model.precision(), key -> Scope.open("cpu", threads, model.precision()));
  }

  /** Lends a model's network until this task ends. */
  static Network forTask(Shipment model) {
    Shared shared = acquire(model);
    TaskContext.get().addTaskCompletionListener((TaskCompletionListener) task -> release(shared));
    return shared.network;
  }

  /** Lends a model's network. */
  static <T> T with(Shipment model, Function<Network, T> work) {
    Shared shared = acquire(model);
    try {
      return work.apply(shared.network);
    } finally {
      release(shared);
    }
  }

  private static synchronized Shared acquire(Shipment model) {
    Shared shared = OPEN.get(model.digest() + model.precision());
    if (shared == null) {
      shared = new Shared(scope(model).compile(model.load()));
      OPEN.put(model.digest() + model.precision(), shared);
      opened++;
    }
    shared.users++;
    return shared;
  }

  private static synchronized void release(Shared shared) {
    shared.users--;
    for (Iterator<Shared> oldest = OPEN.values().iterator();
        OPEN.size() > KEPT && oldest.hasNext(); ) {
      Shared candidate = oldest.next();
      if (candidate.users == 0) {
        candidate.network.close();
        oldest.remove();
      }
    }
  }
}
