package dflow.internal.graph;

import dflow.DflowException;
import dflow.ShapeException;
import dflow.internal.backend.Tensor;
import dflow.internal.tape.Rowwise;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A program whose output chooses the next token of one input. What does not depend on that input,
 * such as an encoder, is the <i>context</i>, and runs once. The rest runs at every step.
 */
public final class Feedback {
  private final Program program;
  private final int position;
  private final Program.Input input;
  private final Program.Output output;
  private final Schedule context;
  private final Schedule growing;

  /** The slots of the context that each step reads. */
  private final int[] imports;

  /** What a feed holds for each class of the output. */
  private final int[] ids;

  private Feedback(Program program, int position) {
    this.program = program;
    this.position = position;
    input = program.inputs().get(position);
    output = program.outputs().get(0);
    int classes = output.shape().width();
    if (input.takesStrings() && output.labels().isEmpty()) {
      throw new ShapeException(
          "generate feeds strings to input '%s', but the output has no labels. End the blueprint"
              + " with labels([...]).",
          input.name());
    } else if (!input.takesStrings() && classes > input.shape().width()) {
      throw new ShapeException(
          "generate feeds the output's %d classes to input '%s', which takes only %d ids. Match the"
              + " last layer's width to the vocabulary.",
          classes, input.name(), input.shape().width());
    }
    ids =
        input.takesStrings()
            ? input.lookUp(output.labels().toArray(new String[0]))
            : IntStream.range(0, classes).toArray();
    Dataflow graph = program.graph;
    BitSet members = new BitSet();
    members.set(input.slot());
    members = graph.after(members, new BitSet());
    BitSet others = graph.before(output.slot());
    members.and(others);
    others.andNot(members);
    growing = new Schedule(graph, members, new int[] {output.slot()}, false);
    imports = growing.needs.stream().toArray();
    context = new Schedule(graph, others, imports, false);
  }

  /** The feedback to the named input, or with null, to the only one that can take it. */
  public static Feedback of(Program program, String name) {
    if (program.outputs().size() > 1 || program.outputs().get(0).shape().dims().size() > 1) {
      throw new ShapeException(
          "generate needs one output, with one score for each token. Take that part of the model"
              + " with cut.");
    }
    List<Integer> suited = new ArrayList<>();
    List<String> faults = new ArrayList<>();
    for (int position = 0; position < program.inputs().size(); position++) {
      Program.Input input = program.inputs().get(position);
      if (input.shape().ids()
          && input.shape().sequence()
          && (name == null || name.equals(input.name()))) {
        String obstacle = program.causality.obstacle(input.name());
        if (obstacle == null) {
          suited.add(position);
        } else {
          faults.add("cannot feed '%s' a token at a time: %s".formatted(input.name(), obstacle));
        }
      }
    }
    if (suited.size() > 1) {
      throw new DflowException(
          "generate could feed any of the inputs %s. Name one as the feedback."
              .formatted(suited.stream().map(at -> program.inputs().get(at).name()).toList()));
    } else if (suited.isEmpty() && faults.isEmpty()) {
      throw new ShapeException(
          "generate feeds each token back to an input made by tokens(...), but the model has"
              + " none%s.",
          name == null ? "" : " named '" + name + "'");
    } else if (suited.isEmpty()) {
      throw new ShapeException("generate %s.", String.join("; and it ", faults));
    }
    return new Feedback(program, suited.get(0));
  }

  /** Refuses a row with no prompt, and an end token that the output lacks. */
  public void check(Feed feed, int end) {
    if (end >= output.shape().width()) {
      throw new ShapeException(
          "The end token's id must be from 0 to %d, got %d.", output.shape().width() - 1, end);
    }
    int[] lengths = feed.inputs().get(position).lengths();
    for (int row = 0; row < lengths.length; row++) {
      if (lengths[row] == 0) {
        throw new ShapeException(
            "Input '%s' has no token in row %d. Give each row a prompt, or just the start token.",
            input.name(), row);
      }
    }
  }

  /** Runs the context and the prompts. */
  public Pass begin(Weights weights, Shard shard, Tape tape) {
    Pass pass = new Pass(program, weights, shard, Tracking.NOTHING, tape);
    pass.load(layer -> {});
    context.run(pass, pass.signals);
    growing.run(pass, pass.signals);
    return pass;
  }

  /**
   * Runs one more token of each of some paths.
   *
   * @param origins each path's row in the first pass
   * @param parents each path's row in the latest pass
   */
  public Pass next(Pass first, int[] origins, Pass latest, int[] parents, int[] tokens, Tape tape) {
    int columns = input.columns();
    IntBuffer given = IntBuffer.allocate(Tensor.checkSize((long) tokens.length * columns));
    for (int token : tokens) {
      given.put(ids, token * columns, columns);
    }
    Feed.Input step = new Feed.Input(null, given, Feed.ones(tokens.length));
    Feed feed = new Feed(tokens.length, Collections.nCopies(position + 1, step), List.of(), null);
    Pass pass = latest.continued(feed, parents, tape);
    pass.signals[input.slot()] = Inputs.load(pass, input, position);
    for (int slot : imports) {
      Signal whole = first.signals[slot];
      // A packed sequence is an encoder, which only gave a first state.
      boolean same = program.graph.slots.get(slot).shape().fixed() || whole.packing() != null;
      pass.signals[slot] = same ? whole : whole.select(tape, origins);
    }
    growing.run(pass, pass.signals);
    return pass;
  }

  /** Those of each row's next token. */
  public Tensor logProbabilities(Pass pass) {
    Signal scores = pass.output(0);
    Value last =
        scores.packing() == null ? scores.value() : TimeLayers.end(pass.tape(), scores, false);
    return Rowwise.softmax(pass.tape(), true, last).tensor();
  }
}
