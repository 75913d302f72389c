package dflow.internal.engine;

import dflow.Execution;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Feedback;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shard;
import dflow.internal.graph.Tracking;
import dflow.internal.graph.Weights;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.ObjIntConsumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** A program with its weights on a device. Calls share the weights and nothing else. */
public final class Executable extends Resource {
  final Device device;
  final Weights weights;
  private final Program program;
  private final Arena arena;
  private final Map<Arena, StepPlan> plans = new ConcurrentHashMap<>();
  private final Map<Optional<String>, Decoder> decoders = new ConcurrentHashMap<>();

  Executable(Device device, Program program) {
    super("This network is closed, or its scope is. Compile the model again in an open scope.");
    this.device = device;
    this.program = program;
    weights = new Weights(program);
    arena = new Arena(device.backend());
  }

  void load(List<FloatBuffer> values) {
    List<Tensor> parameters = upload(values, arena);
    device.inWorkspace(
        workspace -> weights.load(parameters, device.backend(), workspace.kernels(), arena));
  }

  /** One tensor for each parameter, in {@code home}: the given values, or zeros for null. */
  List<Tensor> upload(List<FloatBuffer> values, Arena home) {
    return device.withWorkspace(
        workspace -> upload(values, new Workspace(workspace.kernels(), home)));
  }

  List<Tensor> upload(List<FloatBuffer> values, Workspace workspace) {
    Tape tape = new Tape(workspace, false);
    List<Tensor> tensors = new ArrayList<>();
    for (Program.Parameter parameter : program.parameters()) {
      FloatBuffer given = values.get(tensors.size());
      tensors.add(
          given == null
              ? workspace.zeros(parameter.rows(), parameter.width())
              : Movement.upload(tape, given, parameter.rows(), parameter.width(), false).tensor());
    }
    return tensors;
  }

  /** The program that this runs. */
  public Program program() {
    return program;
  }

  /** Runs forward. The reader takes what it wants before the results are freed. */
  public void run(Feed feed, Consumer<Results> reader) {
    run(feed, Tracking.NOTHING, reader);
  }

  /** The same, except that an output that ends in a CRF has its largest values on the best path. */
  public void classify(Feed feed, Consumer<Results> reader) {
    run(feed, Tracking.CLASSES, reader);
  }

  /** The decoder that feeds the named input, or with null, the only one that can be fed. */
  public Decoder decoder(String input) {
    return decoders.computeIfAbsent(
        Optional.ofNullable(input), key -> new Decoder(this, Feedback.of(program, input)));
  }

  /** Into how many shards it pays to cut one step of so many streams. */
  public int stepShards(int rows) {
    return rows < 2 ? 1 : device.backend().shards(program.load(rows, rows, Tracking.NOTHING));
  }

  /** Runs numbered tasks side by side, each with a plan for its steps. */
  public void step(int tasks, ObjIntConsumer<StepPlan> task) {
    whileOpen(
        () ->
            device.withWorkers(
                tasks,
                workers -> {
                  workers.each(
                      number -> task.accept(plan(workers.workspaces().get(number)), number));
                  return null;
                }));
  }

  private StepPlan plan(Workspace workspace) {
    StepPlan plan = plans.get(workspace.arena());
    if (plan == null) {
      plan = new StepPlan(this, workspace);
      plans.put(workspace.arena(), plan);
    }
    return plan;
  }

  /** What each layer runs on, in the fastest of a few passes: the first makes the primitives. */
  public List<Execution> explain(Feed feed) {
    return Stream.generate(() -> profile(feed))
        .skip(1)
        .limit(4)
        .min(
            Comparator.comparingDouble(pass -> pass.stream().mapToDouble(Execution::seconds).sum()))
        .orElseThrow();
  }

  private List<Execution> profile(Feed feed) {
    List<Shard> shards = divide(feed, Tracking.NOTHING);
    List<Profile> profiles = Stream.generate(Profile::new).limit(shards.size()).toList();
    whileOpen(
        () ->
            device.withWorkers(
                shards.size(),
                workers -> {
                  workers.each(
                      at ->
                          profile(shards.get(at), workers.workspaces().get(at), profiles.get(at)));
                  return null;
                }));
    return Profile.sum(profiles);
  }

  private void profile(Shard shard, Workspace workspace, Profile profile) {
    Tape tape =
        new Tape(new Workspace(profile.watch(workspace.kernels()), workspace.arena()), false);
    workspace.kernels().listen(profile);
    try {
      new Pass(program, weights, shard, Tracking.NOTHING, tape, profile::enter);
    } finally {
      workspace.kernels().listen(null);
    }
  }

  /** Runs forward and scores the outputs, then runs backward if any parameter is tracked. */
  public void score(Feed feed, List<Target> targets, Tracking tracking, Consumer<Results> reader) {
    if (IntStream.range(0, program.parameters().size()).anyMatch(tracking.parameter())) {
      device.requireGradients();
    }
    run(
        feed,
        Target.scoring(targets, tracking),
        results -> {
          results.score(targets);
          reader.accept(results);
        });
  }

  private void run(Feed feed, Tracking tracking, Consumer<Results> reader) {
    whileOpen(
        () ->
            perform(
                feed,
                tracking,
                results -> {
                  reader.accept(results);
                  return null;
                }));
  }

  /** Runs forward, for a caller that holds this open. */
  <T> T perform(Feed feed, Tracking tracking, Function<Results, T> reader) {
    List<Shard> shards = divide(feed, tracking);
    return device.withWorkers(
        shards.size(),
        workers -> {
          Pass[] passes = new Pass[shards.size()];
          workers.each(
              at ->
                  passes[at] =
                      forward(
                          shards.get(at), tracking, new Tape(workers.workspaces().get(at), false)));
          return reader.apply(new Results(workers, passes));
        });
  }

  private List<Shard> divide(Feed feed, Tracking tracking) {
    feed.check(program);
    int count = feed.rows() < 2 ? 1 : device.backend().shards(program.load(feed, tracking));
    return count == 1 ? List.of(Shard.whole(feed)) : Shard.divide(feed, count);
  }

  /** Runs forward, and keeps what backward passes will need. */
  public Pullback linearize(Feed feed, Consumer<Results> reader) {
    device.requireGradients();
    Pullback pullback = new Pullback(this);
    return adopt(pullback, () -> pullback.record(feed, reader));
  }

  /**
   * A trainer that changes this executable's weights, so no other thread may call it meanwhile.
   *
   * @param slots for each of the optimizer's running averages, its values by parameter
   */
  public Trainer train(Optimizer optimizer, Restraints restraints, List<List<FloatBuffer>> slots) {
    device.requireGradients();
    Trainer trainer = new Trainer(this, optimizer, restraints);
    return adopt(trainer, () -> trainer.load(slots));
  }

  Pass forward(Shard shard, Tracking tracking, Tape tape) {
    return new Pass(program, weights, shard, tracking, tape, name -> {});
  }

  @Override
  protected void release() {
    weights.close();
    arena.close();
  }
}
