package dflow;

import dflow.Port.Items;
import dflow.internal.Arguments;
import dflow.internal.engine.Cost;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Results;
import dflow.internal.engine.Target;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shape;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.DoublePredicate;
import java.util.function.IntFunction;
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
  private final List<Program.Output> outputs = new ArrayList<>();
  private final List<Map<String, Integer>> labels = new ArrayList<>();

  Objective(Model model, Map<String, Loss> byName) {
    losses = Named.inOrder("losses of", model.outputs(), byName);
    for (Port port : model.outputs()) {
      Loss loss = losses.get(ports.size());
      Program.Output output = model.output(port.name());
      Shape shape = output.shape();
      Cost cost = loss.cost(output);
      ports.add(loss.target(port.name(), shape, cost));
      costs.add(cost);
      outputs.add(output);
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
              : numbers(ports.get(output), batch, loss, outputs.get(output).shape().last());
      if (loss.isCrf()) {
        checkAllowed(ports.get(output), batch, numbers, outputs.get(output));
      }
      values.add(weighted(costs.get(output), loss.share, batch, numbers));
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

  /** Gives no weight to each result of the loss that a missing target, which is NaN, goes into. */
  private static Target weighted(Cost cost, double share, Batch batch, float[] numbers) {
    if (!cost.pools() && Arguments.firstNotFinite(numbers) < 0) {
      return new Target(cost, share, FloatBuffer.wrap(numbers), null);
    }
    int width = cost.weightWidth();
    float[] values = numbers.clone();
    float[] weights = new float[batch.count() * width];
    Arrays.fill(weights, 1);
    for (int index = 0; index < values.length; index++) {
      if (Float.isNaN(values[index])) {
        values[index] = 0;
        weights[index / (cost.targetWidth() / width)] = 0;
      }
    }
    if (cost.pools()) {
      spreadOverSteps(weights, batch.lengths(), width);
    }
    return new Target(cost, share, FloatBuffer.wrap(values), FloatBuffer.wrap(weights));
  }

  /** Gives each row that misses nothing a weight of 1, shared equally among its steps. */
  private static void spreadOverSteps(float[] weights, int[] lengths, int width) {
    int start = 0;
    for (int length : lengths) {
      int end = start + length * width;
      for (int first = start; first < start + width; first++) {
        float weight = 1f / length;
        for (int index = first; index < end; index += width) {
          weight *= weights[index];
        }
        for (int index = first; index < end; index += width) {
          weights[index] = weight;
        }
      }
      start = end;
    }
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

  /** Refuses tags that a CRF's constraints forbid, since their likelihood is 0. */
  private static void checkAllowed(Port port, Batch batch, float[] tags, Program.Output output) {
    IntFunction<String> name =
        tag -> output.labels().isEmpty() ? "tag " + tag : "'" + output.labels().get(tag) + "'";
    int at = 0;
    for (int length : batch.lengths()) {
      for (int step = 0; step < length; step++, at++) {
        int before = step == 0 ? -1 : (int) tags[at - 1];
        if (!output.crf().allows(before, (int) tags[at])) {
          throw new ShapeException(
              "%s has %s %s at %s, which the constraints of crf forbid. Correct the tags, or leave"
                  + " the constraints out.",
              subject(port),
              name.apply((int) tags[at]),
              step == 0 ? "first" : "after " + name.apply(before),
              batch.locate(at));
        }
      }
    }
  }

  private static float[] numbers(Port port, Batch batch, Loss loss, int classes) {
    batch.require(port.sequence(), Items.NUMBERS, subject(port));
    Feeder.checkWidth(subject(port), batch, port.width());
    String expected = "finite numbers";
    DoublePredicate valid = Double::isFinite;
    if (loss.takesProbabilities()) {
      expected = "values from 0 to 1";
      valid = value -> value >= 0 && value <= 1;
    } else if (loss.takesClasses()) {
      expected = "ids from 0 to " + (classes - 1);
      valid = value -> value >= 0 && value < classes && value == Math.rint(value);
    }
    float[] values = batch.numbers;
    for (int index = 0; index < values.length; index++) {
      if (!Float.isNaN(values[index]) && !valid.test(values[index])) {
        throw new ShapeException(
            "%s expects %s, got %s at %s.",
            subject(port), expected, values[index], batch.locate(index / port.width()));
      }
    }
    return values;
  }

  private static String subject(Port port) {
    return "The target of '" + port.name() + "'";
  }
}
