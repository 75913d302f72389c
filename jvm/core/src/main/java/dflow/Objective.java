package dflow;

import dflow.Port.Items;
import dflow.internal.Arguments;
import dflow.internal.engine.Cost;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Results;
import dflow.internal.engine.Target;
import dflow.internal.graph.Feed;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntUnaryOperator;

/** The loss of each output of a model. It checks callers' targets, and adds the losses up. */
final class Objective {
  /** One batch's checked targets, in the order of the outputs. */
  record Targets(List<Port> ports, List<Batch> batches, List<Target> values) {
    /** The scores of a pass, if its outputs turned out to have these targets' lengths. */
    List<Results.Score> scores(Results results) {
      checkLengths(results, row -> row);
      return List.copyOf(results.scores());
    }

    /**
     * Runs a pass that uses these targets. The engine refuses a wrong total without knowing the
     * row, so a refusal runs the inputs alone to find it.
     *
     * @param origin the caller's number for each row
     */
    void locatingFaults(Executable executable, Feed feed, IntUnaryOperator origin, Runnable pass) {
      try {
        pass.run();
      } catch (ShapeException error) {
        executable.run(feed, results -> checkLengths(results, origin));
        throw error;
      }
    }

    private void checkLengths(Results results, IntUnaryOperator origin) {
      for (int output = 0; output < ports.size(); output++) {
        if (ports.get(output).sequence()) {
          int[] expected = results.lengths(output);
          int[] lengths = batches.get(output).lengths();
          int row = Arrays.mismatch(expected, lengths);
          if (row >= 0) {
            throw new ShapeException(
                "%s expects %d steps in row %d, got %d.",
                subject(ports.get(output)), expected[row], origin.applyAsInt(row), lengths[row]);
          }
        }
      }
    }
  }

  private final List<Port> ports = new ArrayList<>();
  private final List<Loss> losses;
  private final List<Cost> costs = new ArrayList<>();
  private final List<Map<String, Integer>> labels = new ArrayList<>();

  Objective(Model model, Map<String, Loss> byName) {
    losses = Named.inOrder("losses of", model.outputs(), byName);
    for (Port port : model.outputs()) {
      ports.add(losses.get(ports.size()).target(port));
      costs.add(losses.get(costs.size()).cost(model.program.outputs().get(costs.size()).shape()));
      Map<String, Integer> ids = new HashMap<>();
      model.labels(port.name()).forEach(label -> ids.put(label, ids.size()));
      labels.add(ids);
    }
  }

  Targets read(Map<String, Batch> targets, int rows) {
    List<Batch> batches = Named.inOrder("targets", ports, targets);
    List<Target> values = new ArrayList<>();
    for (Batch batch : batches) {
      int output = values.size();
      if (batch.rows() != rows) {
        throw new ShapeException(
            "%s has %d rows, but the input has %d.",
            subject(ports.get(output)), batch.rows(), rows);
      }
      Loss loss = losses.get(output);
      float[] numbers =
          ports.get(output).items() == Items.IDS
              ? classes(ports.get(output), batch, labels.get(output))
              : numbers(ports.get(output), batch, loss);
      values.add(masked(costs.get(output), loss, numbers));
    }
    return new Targets(ports, batches, values);
  }

  /** The loss over some batches, from each one's scores. */
  double total(List<List<Results.Score>> batches) {
    double total = 0;
    for (int output = 0; output < ports.size(); output++) {
      double loss = 0;
      double weight = 0;
      for (List<Results.Score> scores : batches) {
        loss += scores.get(output).weightedLoss();
        weight += scores.get(output).weight();
      }
      total += weight == 0 ? 0 : losses.get(output).share * loss / weight;
    }
    return total;
  }

  /** Gives each missing target, which is NaN, no weight. */
  private static Target masked(Cost cost, Loss loss, float[] numbers) {
    if (Arguments.firstNotFinite(numbers) < 0) {
      return new Target(cost, loss.share, FloatBuffer.wrap(numbers), null);
    }
    float[] values = new float[numbers.length];
    float[] weights = new float[numbers.length];
    for (int index = 0; index < numbers.length; index++) {
      boolean missing = Float.isNaN(numbers[index]);
      values[index] = missing ? 0 : numbers[index];
      weights[index] = missing ? 0 : 1;
    }
    return new Target(cost, loss.share, FloatBuffer.wrap(values), FloatBuffer.wrap(weights));
  }

  private static float[] classes(Port port, Batch batch, Map<String, Integer> labels) {
    boolean named = batch.items() == Items.STRINGS;
    if (named && labels.isEmpty()) {
      throw new ShapeException(
          "%s holds label names, but the output has none. End the blueprint with labels([...]), or"
              + " pass class ids.",
          subject(port));
    }
    batch.require(port.sequence(), named ? Items.STRINGS : Items.IDS, subject(port));
    int[] ids = named ? null : Feeder.ids(subject(port), batch, port.width());
    float[] values = new float[batch.count()];
    for (int index = 0; index < values.length; index++) {
      values[index] = named ? labels.getOrDefault(batch.words[index], -1) : ids[index];
      if (values[index] < 0) {
        throw new ShapeException(
            "%s has the unknown label '%s' at %s.",
            subject(port), batch.words[index], batch.locate(index));
      }
    }
    return values;
  }

  private static float[] numbers(Port port, Batch batch, Loss loss) {
    batch.require(port.sequence(), Items.NUMBERS, subject(port));
    int width = port.width();
    Feeder.checkWidth(subject(port), batch, width);
    boolean binary = loss.kind.equals("binary_cross_entropy");
    float[] values = batch.numbers;
    for (int index = 0; index < values.length; index++) {
      float value = values[index];
      if (binary ? value < 0 || value > 1 : Float.isInfinite(value)) {
        throw new ShapeException(
            "%s expects %s, got %s at %s.",
            subject(port),
            binary ? "values from 0 to 1" : "finite numbers",
            value,
            batch.locate(index / width));
      }
    }
    return values;
  }

  private static String subject(Port port) {
    return "The target of '" + port.name() + "'";
  }
}
