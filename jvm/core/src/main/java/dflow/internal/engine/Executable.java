package dflow.internal.engine;

import dflow.Execution;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Lane;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Program;
import dflow.internal.graph.Share;
import dflow.internal.graph.Tracking;
import dflow.internal.graph.Weights;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.IntPredicate;
import java.util.function.ObjIntConsumer;
import java.util.stream.Stream;

/** A program with its weights on a device. Calls share the weights and nothing else. */
public final class Executable extends Resource {
  final Device device;
  final Weights weights;
  private final Program program;
  private final Arena arena;
  private final Map<Arena, StepPlan> plans = new ConcurrentHashMap<>();

  Executable(Device device, Program program) {
    super("This network is closed, or its scope is. Compile the model again in an open scope.");
    this.device = device;
    this.program = program;
    weights = new Weights(program);
    arena = new Arena(device.backend());
  }

  void load(List<FloatBuffer> values) {
    List<Tensor> parameters = upload(values, arena);
    device.inLane(lane -> weights.load(parameters, device.backend(), lane.kernels(), arena));
  }

  /** One tensor for each parameter, in {@code home}: the given values, or zeros for null. */
  List<Tensor> upload(List<FloatBuffer> values, Arena home) {
    return device.withLane(lane -> upload(values, new Lane(lane.kernels(), home)));
  }

  List<Tensor> upload(List<FloatBuffer> values, Lane lane) {
    Tape tape = new Tape(lane, false);
    List<Tensor> tensors = new ArrayList<>();
    for (Program.Parameter parameter : program.parameters()) {
      FloatBuffer given = values.get(tensors.size());
      tensors.add(
          given == null
              ? lane.zeros(parameter.rows(), parameter.width())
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

  /** Into how many shares it pays to cut one step of so many streams. */
  public int stepShares(int rows) {
    return rows < 2 ? 1 : device.backend().shares(program.load(rows, rows, Tracking.NOTHING));
  }

  /** Runs numbered tasks side by side, each with a plan for its steps. */
  public void step(int tasks, ObjIntConsumer<StepPlan> task) {
    whileOpen(
        () ->
            device.withCrew(
                tasks,
                crew -> {
                  crew.each(number -> task.accept(plan(crew.lanes().get(number)), number));
                  return null;
                }));
  }

  private StepPlan plan(Lane lane) {
    StepPlan plan = plans.get(lane.arena());
    if (plan == null) {
      plan = new StepPlan(this, lane);
      plans.put(lane.arena(), plan);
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
    List<Share> shares = divide(feed, Tracking.NOTHING);
    List<Profile> profiles = Stream.generate(Profile::new).limit(shares.size()).toList();
    whileOpen(
        () ->
            device.withCrew(
                shares.size(),
                crew -> {
                  crew.each(at -> profile(shares.get(at), crew.lanes().get(at), profiles.get(at)));
                  return null;
                }));
    return Profile.sum(profiles);
  }

  private void profile(Share share, Lane lane, Profile profile) {
    Tape tape = new Tape(new Lane(profile.watch(lane.kernels()), lane.arena()), false);
    lane.kernels().listen(profile);
    try {
      new Pass(program, weights, share, Tracking.NOTHING, tape, profile::enter);
    } finally {
      lane.kernels().listen(null);
    }
  }

  /** Runs forward and scores the outputs, then runs backward if any parameter is tracked. */
  public void score(Feed feed, List<Target> targets, Tracking tracking, Consumer<Results> reader) {
    run(
        feed,
        tracking,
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
    List<Share> shares = divide(feed, tracking);
    return device.withCrew(
        shares.size(),
        crew -> {
          Pass[] passes = new Pass[shares.size()];
          crew.each(
              at ->
                  passes[at] =
                      forward(shares.get(at), tracking, new Tape(crew.lanes().get(at), false)));
          return reader.apply(new Results(crew, passes));
        });
  }

  private List<Share> divide(Feed feed, Tracking tracking) {
    feed.check(program);
    int count = feed.rows() < 2 ? 1 : device.backend().shares(program.load(feed, tracking));
    return count == 1 ? List.of(Share.whole(feed)) : Share.divide(feed, count);
  }

  /** Runs forward, and keeps what backward passes will need. */
  public Pullback linearize(Feed feed, Consumer<Results> reader) {
    Pullback pullback = new Pullback(this);
    return adopt(pullback, () -> pullback.record(feed, reader));
  }

  /**
   * A trainer that changes this executable's weights, so no other thread may call it meanwhile.
   *
   * @param slots for each of the optimizer's running averages, its values by parameter
   */
  public Trainer train(Optimizer optimizer, IntPredicate trainable, List<List<FloatBuffer>> slots) {
    Trainer trainer = new Trainer(this, optimizer, trainable);
    return adopt(trainer, () -> trainer.load(slots));
  }

  Pass forward(Share share, Tracking tracking, Tape tape) {
    return new Pass(program, weights, share, tracking, tape, name -> {});
  }

  @Override
  protected void release() {
    weights.close();
    arena.close();
  }
}
