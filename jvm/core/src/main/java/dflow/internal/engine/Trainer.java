package dflow.internal.engine;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.graph.Tracking;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.DoubleSupplier;
import java.util.function.IntFunction;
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
  private final Restraints restraints;
  private final Tracking tracking;
  private final Arena arena;
  private final List<List<Tensor>> slots = new ArrayList<>();
  private final Map<List<Integer>, Tensor> sums = new HashMap<>();

  Trainer(Executable executable, Optimizer optimizer, Restraints restraints) {
    super("This training run is closed, because its scope is.");
    this.executable = executable;
    this.optimizer = optimizer;
    this.restraints = restraints;
    BitSet trained = new BitSet();
    restraints.groups().forEach(group -> group.forEach(trained::set));
    tracking = new Tracking(trained::get, false);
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
    List<Tensor> slopes = new ArrayList<>();
    for (List<Integer> group : restraints.groups()) {
      Tensor slope = slopeOf(kernels, group, gradient);
      slopes.add(slope);
      for (int position : group) {
        variables.add(new Optimizer.Variable(parameters.get(position), slope, averages(position)));
      }
    }
    DoubleSupplier sum = kernels.total(slopes, true);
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

  /** The sum of a group's gradients, without those of padding rows. */
  private Tensor slopeOf(Kernels kernels, List<Integer> group, IntFunction<Tensor> gradient) {
    Tensor first = gradient.apply(group.get(0));
    if (group.size() == 1 && !restraints.padding().containsKey(group.get(0))) {
      return first;
    }
    Tensor sum = sums.computeIfAbsent(group, unused -> arena.allocate(first.rows(), first.width()));
    Program.Parameter parameter = executable.program().parameters().get(group.get(0));
    int rows = parameter.shape().get(0);
    Tensor total = sum.reshape(parameter.size() / rows);
    kernels.clear(total);
    for (int position : group) {
      Tensor own = gradient.apply(position).reshape(total.width());
      int skipped = restraints.padding().getOrDefault(position, rows);
      int next = Math.min(skipped + 1, rows);
      kernels.accumulate(own.slice(0, skipped), total.slice(0, skipped));
      kernels.accumulate(own.slice(next, rows - next), total.slice(next, rows - next));
    }
    return sum;
  }

  private List<Tensor> averages(int position) {
    return slots.stream().map(slot -> slot.get(position)).toList();
  }

  @Override
  protected void release() {
    arena.close();
  }
}
