package dflow.internal.engine;

import dflow.Execution;
import dflow.internal.backend.Arena;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Lane;
import dflow.internal.backend.Optimizer;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Program;
import dflow.internal.graph.Tracking;
import dflow.internal.graph.Weights;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntPredicate;
import java.util.stream.Stream;

/** A program with its weights on a device. Calls share the weights and nothing else. */
public final class Executable extends Resource {
  final Device device;
  final Weights weights = new Weights(new ArrayList<>(), new ArrayList<>());
  private final Program program;
  private final Arena arena;

  Executable(Device device, Program program) {
    super("This network is closed, or its scope is. Compile the model again in an open scope.");
    this.device = device;
    this.program = program;
    arena = new Arena(device.backend());
  }

  void load(List<FloatBuffer> values) {
    weights.parameters().addAll(upload(values, arena));
    for (Program.BoundCell bound : program.cells()) {
      List<Tensor> tensors = bound.parameters().stream().map(weights.parameters()::get).toList();
      weights.cells().add(device.backend().prepare(bound.cell(), tensors));
    }
  }

  /** One tensor for each parameter, in {@code home}: the given values, or zeros for null. */
  List<Tensor> upload(List<FloatBuffer> values, Arena home) {
    return device.withLane(
        lane -> {
          Tape tape = new Tape(new Lane(lane.kernels(), home), false);
          List<Tensor> tensors = new ArrayList<>();
          for (Program.Parameter parameter : program.parameters()) {
            FloatBuffer given = values.get(tensors.size());
            int rows = parameter.rows();
            int width = parameter.size() / rows;
            tensors.add(
                given == null
                    ? tape.lane().zeros(rows, width)
                    : Movement.upload(tape, given, rows, width, false).tensor());
          }
          return tensors;
        });
  }

  /** The program that this runs. */
  public Program program() {
    return program;
  }

  /** Runs forward. The reader takes what it wants before the results are freed. */
  public void run(Feed feed, Consumer<Results> reader) {
    call(
        device,
        lane -> reader.accept(new Results(forward(feed, Tracking.NOTHING, new Tape(lane, false)))));
  }

  /** What each layer runs on, in the fastest of a few passes: the first makes the primitives. */
  public List<Execution> explain(Feed feed) {
    return Stream.generate(() -> profile(feed))
        .limit(5)
        .min(
            Comparator.comparingDouble(pass -> pass.stream().mapToDouble(Execution::seconds).sum()))
        .orElseThrow();
  }

  private List<Execution> profile(Feed feed) {
    Profile profile = new Profile();
    call(
        device,
        lane -> {
          Tape tape = new Tape(new Lane(profile.watch(lane.kernels()), lane.arena()), false);
          lane.kernels().listen(profile);
          try {
            new Pass(program, weights, feed, Tracking.NOTHING, tape, profile::enter);
          } finally {
            lane.kernels().listen(null);
          }
        });
    return profile.executions();
  }

  /** Runs forward and scores the outputs, then runs backward if any parameter is tracked. */
  public void score(Feed feed, List<Target> targets, Tracking tracking, Consumer<Results> reader) {
    call(
        device,
        lane -> {
          Results results = new Results(forward(feed, tracking, new Tape(lane, false)));
          results.score(targets);
          reader.accept(results);
        });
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

  Pass forward(Feed feed, Tracking tracking, Tape tape) {
    return new Pass(program, weights, feed, tracking, tape);
  }

  @Override
  protected void release() {
    weights.cells().forEach(CellWeights::close);
    arena.close();
  }
}
