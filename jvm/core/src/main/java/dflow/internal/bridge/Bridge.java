package dflow.internal.bridge;

import com.google.gson.Gson;
import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Precision;
import dflow.internal.engine.Cost;
import dflow.internal.engine.Device;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Pullback;
import dflow.internal.engine.Resource;
import dflow.internal.engine.Restraints;
import dflow.internal.engine.Results;
import dflow.internal.engine.Search;
import dflow.internal.engine.Target;
import dflow.internal.engine.Trainer;
import dflow.internal.graph.DropoutSeed;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.graph.Tracking;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.function.ObjIntConsumer;
import java.util.stream.IntStream;

/**
 * What Python calls. Each method takes a {@link Frame}, and says what it holds.
 *
 * <p>A <i>feed</i> is each input's values and, for a sequence, its lengths; then each state entry.
 * <i>Targets</i> are each output's values and weights. <i>Results</i> are room for each output and
 * each entry of the last state, absent if not wanted. <i>Scores</i> are two doubles for each
 * output. A negative seed switches dropout off.
 */
public final class Bridge {
  private Bridge() {}

  /** The native bytes that all scopes hold. */
  public static long liveBytes() {
    return NativeMemory.liveBytes();
  }

  /** Opens a scope. */
  public static Device open(String device, int threads, String precision) {
    return Device.open(device, threads, Precision.named(precision));
  }

  /** A scope's library and hardware. */
  public static String describe(Device device) {
    return device.describe();
  }

  /** Closes a scope, or something in one. */
  public static void close(Resource resource) {
    resource.close();
  }

  /** An objective for a network, with no output's loss yet. */
  public static OutputCosts objective(Executable executable) {
    return new OutputCosts(executable.program());
  }

  /** Gives an objective's next output a named loss, which has this weight in the total. */
  public static void addLoss(OutputCosts objective, String kind, float[] levels, double weight) {
    objective.add(Cost.named(kind, levels, objective.nextOutput()), weight);
  }

  /** The same for a loss that is a blueprint's JSON. */
  public static void addFunction(OutputCosts objective, String blueprint, double weight) {
    objective.add(Cost.of(blueprint, objective.nextOutput()), weight);
  }

  /** Lowers a blueprint. */
  public static Program parse(String blueprint) {
    return Program.parse(blueprint);
  }

  /** The names of the parameters, in the order that frames use. */
  public static String[] parameterNames(Program program) {
    return program.parameters().stream().map(Program.Parameter::name).toArray(String[]::new);
  }

  /** The names of the state entries, in the order that frames use. */
  public static String[] stateNames(Program program) {
    return program.states().stream().map(Program.StateEntry::name).toArray(String[]::new);
  }

  /** Frame: the parameters. */
  public static Executable compile(long address, int count, Device device, Program program) {
    return device.compile(program, new Frame(address, count).floats(count));
  }

  /** Frame: feed, results. */
  public static void run(long address, int count, Executable executable, int rows) {
    Frame frame = new Frame(address, count);
    Program program = executable.program();
    executable.run(feed(frame, program, rows, -1, 0), results -> read(frame, program, results));
  }

  /** As {@link #run}, for one event of a stream. */
  public static void runStep(long address, int count, Executable executable, int rows) {
    Frame frame = new Frame(address, count);
    Program program = executable.program();
    Feed feed = feed(frame, program, rows, -1, 0);
    executable.run(
        new Feed(rows, feed.inputs(), program.carried(feed.state()), null),
        results -> read(frame, program, results));
  }

  /** As {@link #run}, for {@link Executable#classify}. */
  public static void classify(long address, int count, Executable executable, int rows) {
    Frame frame = new Frame(address, count);
    Program program = executable.program();
    executable.classify(
        feed(frame, program, rows, -1, 0), results -> read(frame, program, results));
  }

  /** The settings of a decoding. */
  public static Search search(
      int maxSteps,
      int end,
      int beam,
      double lengthPenalty,
      double temperature,
      int topK,
      long seed) {
    return new Search(maxSteps, end, beam, lengthPenalty, temperature, topK, seed);
  }

  /** Frame: feed, room for each row's number of tokens, and for its score. Gives all the tokens. */
  public static int[] generate(
      long address, int count, Executable executable, int rows, String feedback, Search search) {
    Frame frame = new Frame(address, count);
    Feed feed = feed(frame, executable.program(), rows, -1, 0);
    IntBuffer lengths = frame.next().asIntBuffer();
    DoubleBuffer scores = frame.next().asDoubleBuffer();
    IntStream.Builder all = IntStream.builder();
    for (Search.Path path : executable.decoder(feedback).run(feed, search)) {
      int[] tokens = path.tokens();
      IntStream.of(tokens).forEach(all);
      lengths.put(tokens.length);
      scores.put(path.score());
    }
    return all.build().toArray();
  }

  /** Frame: feed. Gives a JSON list with the fields of each {@link dflow.Execution}. */
  public static String explain(long address, int count, Executable executable, int rows) {
    Feed feed = feed(new Frame(address, count), executable.program(), rows, -1, 0);
    return new Gson().toJson(executable.explain(feed));
  }

  /** Frame: feed, targets, scores, results. */
  public static void evaluate(
      long address, int count, Executable executable, int rows, OutputCosts objective) {
    Frame frame = new Frame(address, count);
    Program program = executable.program();
    executable.score(
        feed(frame, program, rows, -1, 0),
        objective.targets(frame),
        Tracking.NOTHING,
        results -> readScored(frame, results, () -> read(frame, program, results)));
  }

  /**
   * Frame: feed, targets, scores, room for each parameter's gradient, absent if not wanted.
   *
   * @param update how many updates came before
   */
  public static void gradient(
      long address,
      int count,
      Executable executable,
      int rows,
      OutputCosts objective,
      long seed,
      long update) {
    Frame frame = new Frame(address, count);
    Program program = executable.program();
    int firstRoom = count - program.parameters().size();
    executable.score(
        feed(frame, program, rows, seed, update),
        objective.targets(frame),
        new Tracking(at -> frame.has(firstRoom + at), false),
        results ->
            readScored(frame, results, () -> readParameterGradients(frame, program, results)));
  }

  /** Frame: feed, results. */
  public static Pullback linearize(
      long address, int count, Executable executable, int rows, long seed) {
    Frame frame = new Frame(address, count);
    Program program = executable.program();
    return executable.linearize(
        feed(frame, program, rows, seed, 0), results -> read(frame, program, results));
  }

  /**
   * Frame: the gradient of each output and last state entry; room for that of each input, parameter
   * and first state entry.
   */
  public static void pullBack(long address, int count, Pullback pullback) {
    Frame frame = new Frame(address, count);
    Program program = pullback.executable().program();
    pullback.apply(
        frame.floats(program.outputs().size()),
        frame.floats(program.states().size()),
        results -> {
          readEach(frame, program.inputs(), (into, at) -> results.readInputGradient(at, into));
          readParameterGradients(frame, program, results);
          readEach(frame, program.states(), (into, at) -> results.readStateGradient(at, into));
        });
  }

  /** An optimizer; {@code settings} are the numbers of {@link Optimizer}, in order. */
  public static Optimizer optimizer(String kind, double[] settings) {
    return new Optimizer(
        Optimizer.Kind.valueOf(kind.toUpperCase(Locale.ROOT)),
        settings[0],
        settings[1],
        settings[2],
        settings[3],
        settings[4]);
  }

  /** Frame: for each parameter, 1 if it trains; each running average, absent for zeros. */
  public static Trainer train(
      long address, int count, Executable executable, Optimizer optimizer, String schema) {
    List<Program.Parameter> parameters = executable.program().parameters();
    return executable.train(
        optimizer,
        Restraints.of(schema, parameters),
        new Frame(address, count).floats(optimizer.slots(), parameters.size()));
  }

  /**
   * Frame: feed, targets, scores, results.
   *
   * @param update how many updates came before
   * @return the position of the step's {@link Trainer.Outcome}
   */
  public static int step(
      long address,
      int count,
      Trainer trainer,
      int rows,
      OutputCosts objective,
      long seed,
      long update,
      double rate) {
    Frame frame = new Frame(address, count);
    Program program = trainer.executable().program();
    Feed feed = feed(frame, program, rows, seed, update);
    List<Target> targets = objective.targets(frame);
    return trainer
        .step(
            feed,
            targets,
            update + 1,
            rate,
            results -> readScored(frame, results, () -> read(frame, program, results)))
        .ordinal();
  }

  /** Frame: each parameter's gradient, absent if it does not train. The rest is as for a step. */
  public static int apply(long address, int count, Trainer trainer, long update, double rate) {
    return trainer.apply(new Frame(address, count).floats(count), update + 1, rate).ordinal();
  }

  /** Frame: room for the parameters, then for each running average. */
  public static void snapshot(long address, int count, Trainer trainer, int slots) {
    int parameters = trainer.executable().program().parameters().size();
    trainer.read(new Frame(address, count).floats(1 + slots, parameters));
  }

  private static Feed feed(Frame frame, Program program, int rows, long seed, long update) {
    List<Feed.Input> inputs = new ArrayList<>();
    for (Program.Input input : program.inputs()) {
      ByteBuffer values = frame.next();
      int[] lengths = input.shape().sequence() ? frame.ints() : null;
      inputs.add(
          input.shape().ids()
              ? new Feed.Input(null, values.asIntBuffer(), lengths)
              : new Feed.Input(values.asFloatBuffer(), null, lengths));
    }
    DropoutSeed dropout = seed < 0 ? null : new DropoutSeed(seed, update);
    return new Feed(rows, inputs, frame.floats(program.states().size()), dropout);
  }

  private static void read(Frame frame, Program program, Results results) {
    readEach(frame, program.outputs(), (into, at) -> results.readOutput(at, into));
    readEach(frame, program.states(), (into, at) -> results.readState(at, into));
  }

  private static void readParameterGradients(Frame frame, Program program, Results results) {
    readEach(frame, program.parameters(), (into, at) -> results.readParameterGradient(at, into));
  }

  private static void readEach(Frame frame, List<?> items, ObjIntConsumer<FloatBuffer> reader) {
    for (int position = 0; position < items.size(); position++) {
      FloatBuffer into = frame.floats();
      if (into != null) {
        reader.accept(into, position);
      }
    }
  }

  /** The scores come first in the frame, and are read last, so that their wait serves the rest. */
  private static void readScored(Frame frame, Results results, Runnable readRest) {
    DoubleBuffer into = frame.next().asDoubleBuffer();
    readRest.run();
    for (Results.Score score : results.scores()) {
      into.put(score.weightedLoss()).put(score.weight());
    }
  }
}
