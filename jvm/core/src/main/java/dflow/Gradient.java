package dflow;

import static dflow.internal.Arguments.given;

import dflow.internal.engine.Executable;
import dflow.internal.engine.Results;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.graph.Tracking;
import java.io.Serializable;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The mean loss over some targets, and its gradient. It is an immutable value on the heap. */
public final class Gradient implements Serializable {
  private static final long serialVersionUID = 1L;

  private final String digest;
  private final String[] names;
  private final float[][] values;
  private final double loss;
  private final double targets;

  /** What rounding took from a mean of others, or null. It keeps a long chain of them exact. */
  private transient float[][] remainders;

  private Gradient(String digest, String[] names, float[][] values, double loss, double targets) {
    this.digest = digest;
    this.names = names;
    this.values = values;
    this.loss = loss;
    this.targets = targets;
  }

  static Gradient of(Model model, Executable executable, Feed feed, Objective.Targets targets) {
    List<Program.Parameter> parameters = model.program.parameters();
    float[][] values = new float[parameters.size()][];
    List<Results.Score> scores = new ArrayList<>();
    Runnable pass =
        () ->
            executable.score(
                feed,
                targets.values(),
                Tracking.PARAMETERS,
                results -> {
                  for (int position = 0; position < values.length; position++) {
                    values[position] = new float[parameters.get(position).size()];
                    results.readParameterGradient(position, FloatBuffer.wrap(values[position]));
                  }
                  scores.addAll(targets.scores(results));
                });
    targets.locatingFaults(executable, feed, row -> row, pass);
    String[] names = parameters.stream().map(Program.Parameter::name).toArray(String[]::new);
    double count = scores.get(0).weight();
    double loss = targets.values().get(0).share() * scores.get(0).weightedLoss();
    return new Gradient(model.digest(), names, values, count == 0 ? 0 : loss / count, count);
  }

  /** The mean loss. */
  public double loss() {
    return loss;
  }

  /** How many results of the loss the mean is over: as a rule, one for each target value. */
  public long targets() {
    return Math.round(targets);
  }

  /** A copy of a parameter's gradient, in row-major order. */
  public float[] get(String parameter) {
    int position = Arrays.asList(names).indexOf(parameter);
    if (position < 0) {
      throw new ShapeException(
          "There is no parameter '%s'. The parameters are %s.", parameter, Arrays.asList(names));
    }
    return values[position].clone();
  }

  /** What the two batches would have given as one. */
  public Gradient plus(Gradient other) {
    if (!digest.equals(given("other", other).digest)) {
      throw new ShapeException("These gradients are of different models, and cannot be added.");
    }
    double total = targets + other.targets;
    double share = total == 0 ? 0 : other.targets / total;
    float[][] mean = new float[values.length][];
    float[][] lost = new float[values.length][];
    for (int position = 0; position < mean.length; position++) {
      mean[position] = new float[values[position].length];
      lost[position] = new float[values[position].length];
      for (int index = 0; index < mean[position].length; index++) {
        double value = (1 - share) * exact(position, index) + share * other.exact(position, index);
        float rounded = mean[position][index] = (float) value;
        lost[position][index] = Float.isFinite(rounded) ? (float) (value - rounded) : 0;
      }
    }
    Gradient both = new Gradient(digest, names, mean, loss + share * (other.loss - loss), total);
    both.remainders = lost;
    return both;
  }

  private double exact(int position, int index) {
    return (double) values[position][index]
        + (remainders == null ? 0 : remainders[position][index]);
  }

  /** The values, if they have the names and sizes of these parameters. */
  List<FloatBuffer> valuesFor(List<Program.Parameter> parameters) {
    boolean fits = names.length == parameters.size();
    for (int position = 0; fits && position < names.length; position++) {
      Program.Parameter parameter = parameters.get(position);
      fits =
          names[position].equals(parameter.name()) && values[position].length == parameter.size();
    }
    if (!fits) {
      throw new ShapeException("This gradient is of a model with other parameters.");
    }
    return Arrays.stream(values).map(FloatBuffer::wrap).toList();
  }
}
