package dflow;

import dflow.internal.engine.Executable;
import dflow.internal.engine.Results;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A model compiled in a scope. Many threads may call it at once. */
public final class Network implements AutoCloseable {
  private final Model model;
  private final Executable executable;

  Network(Model model, Executable executable) {
    this.model = model;
    this.executable = executable;
  }

  /** The output of a model with one input and one output. */
  public Batch predict(Batch input) {
    if (model.inputNames().size() > 1 || model.outputNames().size() > 1) {
      throw new ShapeException(
          "This model has the inputs %s and the outputs %s. Pass a map of batches by name.",
          model.inputNames(), model.outputNames());
    }
    return predict(Map.of(model.inputNames().get(0), input)).values().iterator().next();
  }

  /** Every output by name, from every input by name. */
  public Map<String, Batch> predict(Map<String, Batch> inputs) {
    Map<String, Batch> outputs = new LinkedHashMap<>();
    Feed feed = feed(inputs);
    executable.run(
        feed,
        results -> {
          for (Program.Output output : model.program.outputs()) {
            outputs.put(output.name(), read(results, outputs.size(), feed.rows(), output));
          }
        });
    return Collections.unmodifiableMap(outputs);
  }

  /** Runs the inputs, and says what each layer ran on and how long that took. */
  public List<Execution> explain(Map<String, Batch> inputs) {
    return executable.explain(feed(inputs));
  }

  /** Frees the weights before the scope does. Closing twice is harmless. */
  @Override
  public void close() {
    executable.close();
  }

  private Feed feed(Map<String, Batch> inputs) {
    if (!inputs.keySet().equals(Set.copyOf(model.inputNames()))) {
      throw new ShapeException(
          "Expected the inputs %s, got %s.", model.inputNames(), inputs.keySet());
    }
    int rows = inputs.get(model.inputNames().get(0)).rows();
    List<Feed.Input> data = new ArrayList<>();
    for (Program.Input input : model.program.inputs()) {
      Batch batch = inputs.get(input.name());
      if (batch.rows() != rows) {
        throw new ShapeException(
            "Input '%s' has %d rows, but '%s' has %d.",
            input.name(), batch.rows(), model.inputNames().get(0), rows);
      }
      data.add(batch.feed(input));
    }
    return new Feed(rows, data, Collections.nCopies(model.program.states().size(), null), null);
  }

  private static Batch read(Results results, int position, int rows, Program.Output output) {
    float[] values = new float[results.size(position)];
    results.readOutput(position, FloatBuffer.wrap(values));
    return new Batch(rows, results.lengths(position), output.shape().width(), values, null, null);
  }
}
