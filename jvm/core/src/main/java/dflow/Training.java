package dflow;

import static dflow.internal.Arguments.given;

import dflow.internal.Arguments;
import dflow.internal.engine.Device;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Results;
import dflow.internal.engine.Trainer;
import dflow.internal.graph.DropoutSeed;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Tracking;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * A model being trained, whose weights and optimizer's state stay in a scope. Start one with {@link
 * Scope#train}. Threads that share it take turns.
 *
 * <p>A loss or a gradient that is not finite is a {@link DflowException}, and changes no weight.
 */
public final class Training implements AutoCloseable {
  private final Model start;
  private final Objective objective;
  private final Optimizer optimizer;
  private final long seed;
  private final Random random;
  private final Executable executable;
  private final Trainer trainer;
  private long updates;

  Training(Device device, Model model, Map<String, Loss> losses, Optimizer optimizer, long seed) {
    start = model;
    objective = new Objective(model, losses);
    this.optimizer = given("optimizer", optimizer);
    this.seed = seed;
    random = new Random(seed);
    if (model.restraints.groups().isEmpty()) {
      throw new DflowException(
          "There is nothing to train: the model has no parameters, or only frozen ones.");
    }
    executable = device.compile(model.program, model.parameters);
    List<FloatBuffer> zeros = Collections.nCopies(model.parameters.size(), null);
    trainer =
        executable.train(
            optimizer.rule, model.restraints, Collections.nCopies(optimizer.rule.slots(), zeros));
  }

  /** {@link #step(Map, Map)} for a model with one input and one output. */
  public double step(Batch input, Batch target) {
    return step(inputs(input), targets(target));
  }

  /** Makes one update from one batch, and gives the loss before it. */
  public synchronized double step(Map<String, Batch> inputs, Map<String, Batch> targets) {
    return objective.total(List.of(update(inputs, targets, row -> row)));
  }

  /** {@link #epoch(Map, Map, int)} for a model with one input and one output. */
  public double epoch(Batch input, Batch target, int batchSize) {
    return epoch(inputs(input), targets(target), batchSize);
  }

  /** Shuffles the rows, makes one update for each batch of them, and gives the mean loss. */
  public synchronized double epoch(
      Map<String, Batch> inputs, Map<String, Batch> targets, int batchSize) {
    if (batchSize < 1) {
      throw new DflowException("batchSize must be at least 1, got " + batchSize + ".");
    }
    int rows = start.feeder.whole(inputs, null).rows();
    objective.read(targets, rows); // Bad values are refused before the first update.
    List<Integer> order = new ArrayList<>(IntStream.range(0, rows).boxed().toList());
    Collections.shuffle(order, random);
    List<List<Results.Score>> scores = new ArrayList<>();
    for (long first = 0; first < rows; first += batchSize) {
      List<Integer> part = order.subList((int) first, (int) Math.min(rows, first + batchSize));
      int[] batch = part.stream().mapToInt(row -> row).toArray();
      scores.add(update(select(inputs, batch), select(targets, batch), row -> batch[row]));
    }
    return objective.total(scores);
  }

  /** {@link #loss(Map, Map)} for a model with one input and one output. */
  public double loss(Batch input, Batch target) {
    return loss(inputs(input), targets(target));
  }

  /** The loss of the current weights on one batch, with no dropout and no update. */
  public synchronized double loss(Map<String, Batch> inputs, Map<String, Batch> targets) {
    Feed feed = start.feeder.whole(inputs, null);
    Objective.Targets checked = objective.read(targets, feed.rows());
    List<List<Results.Score>> scores = new ArrayList<>();
    checked.locatingFaults(
        executable,
        feed,
        row -> row,
        () ->
            executable.score(
                feed,
                checked.values(),
                Tracking.NOTHING,
                results -> scores.add(checked.scores(results))));
    return objective.total(scores);
  }

  /** Makes one update from a gradient that {@link Network#grad} found elsewhere. */
  public synchronized void apply(Gradient gradient) {
    List<FloatBuffer> values = given("gradient", gradient).valuesFor(start.program.parameters());
    if (!Double.isFinite(gradient.loss())) {
      throw diverged("loss");
    }
    if (gradient.targets() > 0) {
      count(trainer.apply(values, updates + 1, optimizer.rate(updates)));
    }
  }

  /** How many updates have been made. A batch with no targets makes none. */
  public synchronized long updates() {
    return updates;
  }

  /** A copy of the current weights, which outlives the scope. */
  public synchronized Model model() {
    List<List<FloatBuffer>> groups =
        Stream.generate(this::blankParameters).limit(1 + optimizer.rule.slots()).toList();
    trainer.read(groups);
    if (groups.get(0).stream().anyMatch(values -> Arguments.firstNotFinite(values.array()) >= 0)) {
      throw diverged("weight");
    }
    return start.with(groups.get(0));
  }

  /** Frees the weights before the scope does. Closing twice is harmless. */
  @Override
  public void close() {
    executable.close();
  }

  private List<Results.Score> update(
      Map<String, Batch> inputs, Map<String, Batch> targets, IntUnaryOperator origin) {
    Feed feed = start.feeder.whole(inputs, new DropoutSeed(seed, updates));
    Objective.Targets checked = objective.read(targets, feed.rows());
    List<Results.Score> scores = new ArrayList<>();
    checked.locatingFaults(
        executable,
        feed,
        origin,
        () ->
            count(
                trainer.step(
                    feed,
                    checked.values(),
                    updates + 1,
                    optimizer.rate(updates),
                    results -> scores.addAll(checked.scores(results)))));
    return scores;
  }

  private void count(Trainer.Outcome outcome) {
    switch (outcome) {
      case UPDATED -> updates++;
      case LOSS_NOT_FINITE -> throw diverged("loss");
      case GRADIENT_NOT_FINITE -> throw diverged("gradient");
      case NO_TARGETS -> {}
    }
  }

  private DflowException diverged(String what) {
    return new DflowException(
        ("Training met a non-finite %s (NaN or infinity) after %d updates. Lower the learning rate,"
                + " set clipNorm, or scale the inputs and targets.")
            .formatted(what, updates));
  }

  private List<FloatBuffer> blankParameters() {
    return start.program.parameters().stream()
        .map(each -> FloatBuffer.allocate(each.size()))
        .toList();
  }

  private Map<String, Batch> inputs(Batch input) {
    return Named.lone("inputs", start.inputs(), input);
  }

  private Map<String, Batch> targets(Batch target) {
    return Named.lone("outputs", start.outputs(), target);
  }

  private static Map<String, Batch> select(Map<String, Batch> batches, int[] rows) {
    Map<String, Batch> selected = new HashMap<>(batches);
    selected.replaceAll((name, batch) -> batch.select(rows));
    return selected;
  }
}
