package dflow.internal.engine;

import dflow.internal.backend.Arena;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Tracking;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntPredicate;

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
            executable.device.withLane(
                lane -> {
                  Results results =
                      new Results(executable.forward(feed, tracking, new Tape(lane, false)));
                  results.score(targets);
                  reader.accept(results);
                  return update(results, number, rate);
                }));
  }

  /** Copies the parameters and then each running average, all in the order of the parameters. */
  public synchronized void read(List<List<FloatBuffer>> into) {
    call(
        executable.device,
        lane -> {
          for (int group = 0; group <= slots.size(); group++) {
            List<Tensor> tensors =
                group == 0 ? executable.weights.parameters() : slots.get(group - 1);
            for (int position = 0; position < tensors.size(); position++) {
              lane.kernels().download(tensors.get(position), into.get(group).get(position));
            }
          }
        });
  }

  private Outcome update(Results results, long number, double rate) {
    if (!results.scores().stream()
        .allMatch(score -> Float.isFinite((float) score.weightedLoss()))) {
      return Outcome.LOSS_NOT_FINITE;
    }
    if (results.scores().stream().allMatch(score -> score.weight() == 0)) {
      return Outcome.NO_TARGETS;
    }
    Pass pass = results.pass;
    Kernels kernels = pass.tape().lane().kernels();
    List<Integer> changing = new ArrayList<>();
    double squares = 0;
    for (int position = 0; position < executable.weights.parameters().size(); position++) {
      if (tracking.parameter().test(position)) {
        changing.add(position);
        squares += kernels.sumOfSquares(pass.tape().gradientOf(pass.parameter(position)));
      }
    }
    if (!Double.isFinite(squares)) {
      return Outcome.GRADIENT_NOT_FINITE;
    }
    double scale = Math.min(1, optimizer.clipNorm() / (Math.sqrt(squares) + 1e-6));
    Optimizer.Update update = new Optimizer.Update(optimizer, number, rate, scale);
    for (int position : changing) {
      List<Tensor> averages = slots.stream().map(slot -> slot.get(position)).toList();
      kernels.update(
          update, pass.parameter(position).gradient(), averages, pass.parameter(position).tensor());
    }
    executable.weights.cells().forEach(CellWeights::invalidate);
    return Outcome.UPDATED;
  }

  @Override
  protected void release() {
    arena.close();
  }
}
