package dflow.internal.engine;

import dflow.internal.backend.Kernels;
import dflow.internal.backend.Workspace;
import java.util.List;
import java.util.function.IntConsumer;

/** The workspaces of one call: one for each shard of its rows. */
record Workers(List<Workspace> workspaces) {
  /** The first workspace's operations, which use every thread when no shards are running. */
  Kernels kernels() {
    return workspaces.get(0).kernels();
  }

  /** Runs a task for each workspace's number, side by side. */
  void each(IntConsumer task) {
    if (workspaces.size() == 1) {
      task.accept(0);
    } else {
      kernels().forEach(workspaces.size(), task);
    }
  }
}
