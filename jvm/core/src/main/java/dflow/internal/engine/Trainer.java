package dflow.internal.engine;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Tracking;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.DoubleSupplier;
import java.util.function.IntFunction;
import java.util.function.IntPredicate;
import java.util.function.Supplier;

/** Updates an executable's parameters. They and the optimizer's averages stay on the device. */
public final class Trainer extends Resource {
  /** What a step did. Only {@code UPDATED} changes anything. */
  public enum Outcome {
    UPDATED,
    NO_TARGETS,
    LOSS_NOT_FINITE,
    GRADIENT_NOT_FINITE
  }

  private final Executable executable;
  private final Optimizer optimizer;
  private final Tracking tracking;
  private final Arena arena;
  private final List<List<Tensor>> slots = new ArrayList<>();

  Trainer(Executable executable, Optimizer optimizer, IntPredicate trainable) {
    super("This training run is closed, because its scope is.");
    this.executable = executable;
    this.optimizer = optimizer;
    tracking = new Tracking(trainable, false);
    arena = new Arena(executable.device.backend());
  }

  void load(List<List<FloatBuffer>> values) {
    for (int slot = 0; slot < optimizer.slots(); slot++) {
      slots.add(executable.upload(values.get(slot), arena));
    }
  }

  /** The executable whose weights change. */
  public Executable executable() {
    return executable;
  }

  /**
   * Forward, loss, backward and update.
   *
   * @param number the update's number, counting from 1
   */
  public synchronized Outcome step(
      Feed feed, List<Target> targets, long number, double rate, Consumer<Results> reader) {
    return whileOpen(
        () ->
            executable.perform(
                feed,
                Target.scoring(targets, tracking),
                results -> {
                  results.score(targets);
                  // Asked for before anything is read, so that one wait serves for all.
                  Supplier<Outcome> update =
                      prepare(results.kernels(), results::gradient, number, rate);
                  reader.accept(results);
                  for (Results.Score score : results.scores()) {
                    if (!Float.isFinite((float) score.weightedLoss())) {
                      return Outcome.LOSS_NOT_FINITE;
                    }
                  }
                  return results.scores().stream().allMatch(score -> score.weight() == 0)
                      ? Outcome.NO_TARGETS
                      : update.get();
                }));
  }

  /** An update from gradients that were found elsewhere, in the order of the parameters. */
  public synchronized Outcome apply(List<FloatBuffer> gradients, long number, double rate) {
    return whileOpen(
        () ->
            executable.device.withWorkspace(
                workspace ->
                    prepare(
                            workspace.kernels(),
                            executable.upload(gradients, workspace)::get,
                            number,
                            rate)
                        .get()));
  }

  /** Copies the parameters and then each running average, all in the order of the parameters. */
  public synchronized void read(List<List<FloatBuffer>> into) {
    call(
        executable.device,
        workspace -> {
          for (int group = 0; group <= slots.size(); group++) {
            List<Tensor> tensors =
                group == 0 ? executable.weights.parameters() : slots.get(group - 1);
            for (int position = 0; position < tensors.size(); position++) {
              workspace.kernels().download(tensors.get(position), into.get(group).get(position));
            }
          }
        });
  }

  /** Starts on the gradient's norm. What it returns waits for that, and makes the update. */
  private Supplier<Outcome> prepare(
      Kernels kernels, IntFunction<Tensor> gradient, long number, double rate) {
    List<Tensor> parameters = executable.weights.parameters();
    List<Optimizer.Variable> variables = new ArrayList<>();
    for (int position = 0; position < parameters.size(); position++) {
      if (tracking.parameter().test(position)) {
        variables.add(
            new Optimizer.Variable(
                parameters.get(position), gradient.apply(position), averages(position)));
      }
    }
    DoubleSupplier sum =
        kernels.total(variables.stream().map(Optimizer.Variable::gradient).toList(), true);
    return () -> {
      double squares = sum.getAsDouble();
      if (!Double.isFinite(squares)) {
        return Outcome.GRADIENT_NOT_FINITE;
      }
      double scale = Math.min(1, optimizer.clipNorm() / (Math.sqrt(squares) + 1e-6));
      kernels.update(new Optimizer.Update(optimizer, number, rate, scale), variables);
      executable.weights.refresh(kernels, tracking.parameter());
      return Outcome.UPDATED;
    };
  }

  private List<Tensor> averages(int position) {
    return slots.stream().map(slot -> slot.get(position)).toList();
  }

  @Override
  protected void release() {
    arena.close();
  }
}
