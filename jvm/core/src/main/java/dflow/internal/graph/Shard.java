package dflow.internal.graph;

import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The rows of a feed, from {@code first} on, that one pass works on.
 *
 * @param resident what stands in for the feed's numbers and state, or null
 */
public record Shard(Feed feed, int first, int rows, Resident resident) {
  /** Each input's numbers and each state entry, already on the device. */
  public record Resident(List<Tensor> inputs, List<Tensor> state) {}

  /** All of a feed. */
  public static Shard whole(Feed feed) {
    return new Shard(feed, 0, feed.rows(), null);
  }

  /** Cuts a feed into shards with about equally many steps, and at least one row each. */
  public static List<Shard> divide(Feed feed, int count) {
    long[] before = new long[feed.rows() + 1];
    for (int row = 0; row < feed.rows(); row++) {
      before[row + 1] = before[row] + feed.steps(row);
    }
    List<Shard> shards = new ArrayList<>();
    for (int first = 0, left = count; left > 0; left--) {
      long goal = before[first] + (before[feed.rows()] - before[first]) / left;
      int end = left == 1 ? feed.rows() : first + 1;
      while (end <= feed.rows() - left && before[end] + before[end + 1] <= 2 * goal) {
        end++;
      }
      shards.add(new Shard(feed, first, end - first, null));
      first = end;
    }
    return shards;
  }

  /** These rows' lengths of an input that is a sequence. */
  int[] lengths(Feed.Input input) {
    return Arrays.copyOfRange(input.lengths(), first, first + rows);
  }

  /** How many of an input's steps or vectors belong to earlier rows. */
  int start(Feed.Input input) {
    return (int) input.extent(first);
  }

  /** These rows of one slice of a state entry, which is {@code [depth, batch, width]}. */
  public FloatBuffer state(FloatBuffer entry, int depth, int width) {
    return entry.slice((depth * feed.rows() + first) * width, rows * width);
  }
}
