package dflow.internal.engine;

import dflow.ShapeException;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Feedback;
import dflow.internal.graph.Pass;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shard;
import dflow.internal.graph.Tracking;
import dflow.internal.tape.Tape;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/** Writes sequences a token at a time. The live paths of all a shard's rows step as one batch. */
public final class Decoder {
  /** About the most paths that step together, so that their values stay in cache. */
  private static final int MOST_PATHS = 256;

  /** A guess at the tokens that a row will have, to judge whether threads would pay. */
  private static final int USUAL_STEPS = 8;

  private final Executable executable;
  private final Feedback feedback;

  Decoder(Executable executable, Feedback feedback) {
    this.executable = executable;
    this.feedback = feedback;
  }

  /** The best path of each row. */
  public Search.Path[] run(Feed feed, Search search) {
    Program program = executable.program();
    feed.check(program);
    feedback.check(feed, search.end());
    Search.Path[] paths = new Search.Path[feed.rows()];
    long tokens = (long) feed.rows() * search.beam() * Math.min(USUAL_STEPS, search.maxSteps());
    return executable.whileOpen(
        () -> {
          int count =
              executable
                  .device
                  .backend()
                  .shards(program.load(feed.rows(), tokens, Tracking.NOTHING));
          List<Shard> shards = count < 2 ? List.of(Shard.whole(feed)) : Shard.divide(feed, count);
          return executable.device.withWorkers(
              shards.size(),
              workers -> {
                workers.each(
                    at -> run(shards.get(at), search, workers.workspaces().get(at), paths));
                return paths;
              });
        });
  }

  /**
   * The prompts' pass stays in the workspace. Each later one needs only that and the one before.
   */
  private void run(Shard shard, Search search, Workspace workspace, Search.Path[] paths) {
    try (Arena even = new Arena(executable.device.backend());
        Arena odd = new Arena(executable.device.backend())) {
      int size = Math.max(1, MOST_PATHS / search.beam());
      for (int done = 0; done < shard.rows(); done += size) {
        Shard part =
            new Shard(
                shard.feed(), shard.first() + done, Math.min(size, shard.rows() - done), null);
        List<Search.Row> rows = new ArrayList<>();
        while (rows.size() < part.rows()) {
          rows.add(search.new Row(part.first() + rows.size()));
        }
        workspace.arena().reset();
        Pass first = feedback.begin(executable.weights, part, new Tape(workspace, false));
        Pass pass = first;
        for (int step = 0; advance(pass, rows, part.first()); step++) {
          Arena arena = step % 2 == 0 ? even : odd;
          arena.reset();
          pass =
              next(first, pass, rows, new Tape(new Workspace(workspace.kernels(), arena), false));
        }
        for (int row = 0; row < rows.size(); row++) {
          paths[part.first() + row] = rows.get(row).best;
        }
      }
    }
  }

  /** Extends each row's paths by a pass's output, and gives whether any is still live. */
  private boolean advance(Pass pass, List<Search.Row> rows, int firstRow) {
    Tensor output = feedback.logProbabilities(pass);
    float[] scores = new float[output.size()];
    pass.tape().workspace().kernels().download(output, FloatBuffer.wrap(scores));
    pass.tape().workspace().kernels().await();
    boolean goesOn = false;
    for (int number = 0, first = 0; number < rows.size(); number++) {
      Search.Row row = rows.get(number);
      int count = row.live.size();
      for (int path = first; path < first + count; path++) {
        // The softmax spreads a NaN over its whole row.
        if (Float.isNaN(scores[path * output.width()])) {
          throw new ShapeException(
              "The output has a score that is NaN or infinite in row %d, so no token is the best."
                  + " Scale the inputs down, or find the layer at fault with tap.",
              firstRow + number);
        }
      }
      if (count > 0) {
        row.advance(scores, first, output.width());
      }
      first += count;
      goesOn |= !row.live.isEmpty();
    }
    return goesOn;
  }

  private Pass next(Pass first, Pass latest, List<Search.Row> rows, Tape tape) {
    int count = rows.stream().mapToInt(row -> row.live.size()).sum();
    int[] origins = new int[count];
    int[] parents = new int[count];
    int[] tokens = new int[count];
    for (int row = 0, at = 0; row < rows.size(); row++) {
      for (Search.Path path : rows.get(row).live) {
        origins[at] = row;
        parents[at] = path.parent();
        tokens[at++] = path.token();
      }
    }
    return feedback.next(first, origins, latest, parents, tokens, tape);
  }
}
