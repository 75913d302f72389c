package dflow;

import static dflow.internal.Arguments.given;

import dflow.internal.Arguments;
import dflow.internal.engine.Decoder;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Search;
import dflow.internal.engine.StepPlan;
import dflow.internal.graph.DropoutSeed;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.stream.Runner;
import dflow.internal.stream.Stepper;
import dflow.internal.stream.Store;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.time.InstantSource;
import java.time.temporal.ChronoUnit;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A model compiled in a scope. It never changes, so many threads may call it at once.
 *
 * <p>Each method has a short form for a model with one input, and a form with a map by name. Data
 * that does not fit is a {@link ShapeException}, which in a step is a {@link BadEventException},
 * and a call after closing a {@link ClosedException}.
 */
public final class Network implements AutoCloseable {
  final Runner runner;

  private final Model model;
  private final Executable executable;

  /** The width of the input, if there is one of numbers and one output. Otherwise -1. */
  private final int plainWidth;

  Network(Model model, Executable executable) {
    this.model = model;
    this.executable = executable;
    runner = new Runner(executable, model.layout);
    Program.Input input = model.program.inputs().get(0);
    boolean plain = model.inputs().size() == 1 && model.outputs().size() == 1;
    plainWidth = plain && !input.shape().ids() ? input.columns() : -1;
  }

  /** The model that this runs. */
  public Model model() {
    return model;
  }

  /** The output of a model with one input and one output. */
  public Batch predict(Batch input) {
    return Named.only("outputs", predict(lone(input)));
  }

  /** Every output by name, from every input by name. */
  public Map<String, Batch> predict(Map<String, Batch> inputs) {
    Runner.Outputs outputs = runner.run(model.feeder.whole(inputs, null), null, null);
    return batches(outputs.values(), outputs.lengths());
  }

  /** {@link #classify(Map)} for a model with one input and one output that has labels. */
  public Batch classify(Batch input) {
    return Named.only("outputs with labels", classify(lone(input)));
  }

  /**
   * For each output that has labels, the best label of every row or step, as strings. After a CRF,
   * those are the best path.
   *
   * @throws ShapeException if a score is NaN
   */
  public Map<String, Batch> classify(Map<String, Batch> inputs) {
    List<String> labelled =
        model.outputNames().stream().filter(name -> !model.labels(name).isEmpty()).toList();
    if (labelled.isEmpty()) {
      throw new ShapeException(
          "classify needs an output with labels. End the blueprint with labels([...]).");
    }
    for (String name : labelled) {
      if (model.outputShape(name).size() > 1) {
        throw new ShapeException(
            "classify gives one label for each row or step, but output '%s' has the shape %s."
                + " Use predict.",
            name, model.outputShape(name));
      }
    }
    Runner.Outputs outputs = runner.classify(model.feeder.whole(inputs, null));
    Map<String, Batch> scores = batches(outputs.values(), outputs.lengths());
    Map<String, Batch> best = new LinkedHashMap<>();
    labelled.forEach(name -> best.put(name, scores.get(name).best(name, model.labels(name))));
    return Collections.unmodifiableMap(best);
  }

  /** {@link #generate(Map, Decoding)} for a model with one input. */
  public Generated generate(Batch prompts, Decoding decoding) {
    return generate(lone(prompts), decoding);
  }

  /**
   * Continues each row, by feeding the token that is chosen at one step back in at the next.
   *
   * @param inputs the input that is fed back has each row's prompt, of at least one token
   */
  public Generated generate(Map<String, Batch> inputs, Decoding decoding) {
    Decoder decoder = executable.decoder(given("decoding", decoding).feedback);
    List<String> labels = model.program.outputs().get(0).labels();
    Search.Path[] paths = decoder.run(model.feeder.whole(inputs, null), decoding.search(labels));
    return Generated.of(paths, labels);
  }

  /** {@link #run(Map, State)} for a model with one input. */
  public Result run(Batch input, State state) {
    return run(lone(input), state);
  }

  /**
   * Runs sequences on from a state. Any model is taken. For a {@linkplain Model#checkStreamable
   * streamable} one, the pieces of a sequence give what the whole does, however it is cut.
   */
  public Result run(Map<String, Batch> inputs, State state) {
    Feed feed = model.feeder.whole(inputs, null);
    float[] last = runner.blankState(feed.rows());
    Runner.Outputs outputs = runner.run(feed, first(state, feed.rows()), last);
    return new Result(
        batches(outputs.values(), outputs.lengths()), new State(model.layout, feed.rows(), last));
  }

  /** One step of one stream, for a model with one input of numbers and one output. */
  public Step step(float[] input, State state) {
    if (given("input", input).length != plainWidth || Arguments.firstNotFinite(input) >= 0) {
      Result result = step(Batch.vectors(input), state); // It says what is wrong.
      return new Step(result.output().numbers, result.state());
    }
    model.checkStreamable();
    float[] last = runner.blankState(1);
    List<Feed.Input> inputs = List.of(new Feed.Input(FloatBuffer.wrap(input), null, null));
    return new Step(
        runner.step(inputs, 1, first(state, 1), last)[0], new State(model.layout, 1, last));
  }

  /** {@link #step(Map, State)} for a model with one input. */
  public Result step(Batch input, State state) {
    return step(lone(input), state);
  }

  /**
   * One step of each row of a {@linkplain Model#checkStreamable streamable} model. Neither the
   * inputs nor the outputs have a time axis: they are vectors or categories. An output that is a
   * horizon has all its steps in one vector.
   */
  public Result step(Map<String, Batch> inputs, State state) {
    model.checkStreamable();
    Feed feed = model.feeder.oneStep(inputs);
    float[] last = runner.blankState(feed.rows());
    float[] first = first(state, feed.rows());
    float[][] outputs =
        feed.rows() == 0 || feed.rows() > StepPlan.MAX_ROWS
            ? runner.stepMany(feed, first, last)
            : runner.step(feed.inputs(), feed.rows(), first, last);
    return new Result(batches(outputs, null), new State(model.layout, feed.rows(), last));
  }

  /** An empty store of up to {@code capacity} streams, which never expire. */
  public KeyedStreams keyedStreams(int capacity) {
    return keyedStreams(capacity, ChronoUnit.FOREVER.getDuration(), InstantSource.system());
  }

  /** An empty store of up to {@code capacity} streams, each dropped when idle for over expiry. */
  public KeyedStreams keyedStreams(int capacity, Duration expiry, InstantSource clock) {
    model.checkStreamable();
    Store store = new Store(runner, capacity, given("expiry", expiry));
    return new KeyedStreams(this, store, given("clock", clock));
  }

  /**
   * The loss on one batch and its gradient, for a model with one output. With {@link Gradient#plus}
   * and {@link Training#apply}, this spreads training over threads or machines.
   *
   * @param seed fixes the dropout masks
   */
  public Gradient grad(Map<String, Batch> inputs, Batch target, Loss loss, long seed) {
    if (model.outputs().size() > 1) {
      throw new ShapeException(
          "grad takes a model with one output, got %s. Use Scope.train.", model.outputNames());
    }
    Objective objective = new Objective(model, Named.lone("outputs", model.outputs(), loss));
    Feed feed = model.feeder.whole(inputs, new DropoutSeed(seed, 0));
    return Gradient.of(
        model,
        executable,
        feed,
        objective.read(Named.lone("outputs", model.outputs(), target), feed.rows()));
  }

  /** Runs the inputs, and says what each layer ran on and how long that took. */
  public List<Execution> explain(Map<String, Batch> inputs) {
    return executable.explain(model.feeder.whole(inputs, null));
  }

  /** Waits for running calls, then frees the weights before the scope does. Twice is harmless. */
  @Override
  public void close() {
    executable.close();
  }

  Stepper stepper() {
    model.checkStreamable();
    return new EventStepper(model, runner);
  }

  Map<String, Batch> lone(Batch input) {
    return Named.lone("inputs", model.inputs(), input);
  }

  /** The outputs by name. Without lengths, all are vectors. */
  Map<String, Batch> batches(float[][] values, int[][] lengths) {
    Map<String, Batch> outputs = new LinkedHashMap<>();
    for (int output = 0; output < values.length; output++) {
      Port port = model.outputs().get(output);
      int width = lengths == null ? model.program.outputs().get(output).stepWidth() : port.width();
      Batch vectors = Batch.adopt(values[output], Math.max(1, width));
      boolean grouped = lengths != null && port.sequence();
      outputs.put(port.name(), grouped ? vectors.group(lengths[output]) : vectors);
    }
    return Collections.unmodifiableMap(outputs);
  }

  private float[] first(State state, int rows) {
    return given("A state, such as model.initialState(),", state).valuesFor(model.layout, rows);
  }
}
