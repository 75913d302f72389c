package dflow.internal.engine;

import dflow.internal.backend.Kernels;
import dflow.internal.backend.Lane;
import java.util.List;
import java.util.function.IntConsumer;

/** The lanes of one call: one for each share of its rows. */
record Crew(List<Lane> lanes) {
  /** The first lane's operations, which use every thread when no shares are running. */
  Kernels kernels() {
    return lanes.get(0).kernels();
  }

  /** Runs a task for each lane's number, side by side. */
  void each(IntConsumer task) {
    if (lanes.size() == 1) {
      task.accept(0);
    } else {
      kernels().forEach(lanes.size(), task);
    }
  }
}
