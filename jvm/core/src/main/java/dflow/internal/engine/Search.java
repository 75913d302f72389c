package dflow.internal.engine;

import dflow.DflowException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;
import java.util.SplittableRandom;

/**
 * Chooses how the paths of one row go on. Greedy decoding is a beam of 1, and so is sampling.
 *
 * @param end the id that ends a path, or -1
 * @param temperature above 0 to sample
 */
public record Search(
    int maxSteps,
    int end,
    int beam,
    double lengthPenalty,
    double temperature,
    int topK,
    long seed) {
  /**
   * Some chosen tokens, as the last and a link to those before.
   *
   * @param token -1 before the first, and for the end
   * @param score the sum of their log-probabilities
   * @param parent the position of the path that it extends, among those of the step before
   */
  public record Path(Path before, int token, int length, double score, int parent) {
    static final Path EMPTY = new Path(null, -1, 0, 0, 0);

    /** The tokens in order, without the end. */
    public int[] tokens() {
      int[] tokens = new int[token < 0 ? Math.max(0, length - 1) : length];
      for (Path path = this; path != null; path = path.before) {
        if (path.token >= 0) {
          tokens[path.length - 1] = path.token;
        }
      }
      return tokens;
    }
  }

  /** Ties go to the earlier path, and then to the lower id. */
  private static final Comparator<Path> WORST_FIRST =
      Comparator.comparingDouble(Path::score)
          .thenComparingInt(path -> -path.parent)
          .thenComparingInt(path -> -path.token);

  /** Refuses settings that are out of range. */
  public Search {
    require(1 <= maxSteps && maxSteps <= 100_000, "maxSteps must be from 1 to 100,000", maxSteps);
    require(1 <= beam && beam <= 10_000, "A beam's width must be from 1 to 10,000", beam);
    require(
        0 <= lengthPenalty && lengthPenalty <= 10,
        "lengthPenalty must be from 0 to 10",
        lengthPenalty);
    require(
        temperature >= 0 && Double.isFinite(temperature),
        "temperature must be 0 or more",
        temperature);
    require(topK >= 1, "topK must be 1 or more", topK);
    require(seed >= 0, "seed must be 0 or more", seed);
  }

  private static void require(boolean holds, String rule, Object value) {
    if (!holds) {
      throw new DflowException(rule + ", got " + value + ".");
    }
  }

  /** The same with an end token. */
  public Search endingAt(int id) {
    return new Search(maxSteps, id, beam, lengthPenalty, temperature, topK, seed);
  }

  /** The search of one row. Its draws depend on nothing but the seed and the row's number. */
  final class Row {
    /** The paths that may yet beat the best. */
    List<Path> live = List.of(Path.EMPTY);

    /** Of the paths that have ended, or null. */
    Path best;

    private final SplittableRandom random;

    Row(int number) {
      random = new SplittableRandom(new SplittableRandom(seed).nextLong() + number);
    }

    /** Extends the live paths, whose log-probabilities lie in rows from {@code first} on. */
    void advance(float[] scores, int first, int classes) {
      List<Path> chosen =
          temperature > 0
              ? List.of(draw(scores, first, classes))
              : likeliest(beam, scores, first, classes);
      live = new ArrayList<>();
      for (Path path : chosen) {
        if (path.token != end && path.length < maxSteps) {
          live.add(path);
        } else if (best == null
            || merit(path.score, path.length) > merit(best.score, best.length)) {
          best = path.token == end ? new Path(path.before, -1, path.length, path.score, 0) : path;
        }
      }
      // A score only falls, so a path can at most keep it up to the greatest length.
      if (best != null) {
        double bar = merit(best.score, best.length);
        live.removeIf(path -> merit(path.score, maxSteps) <= bar);
      }
    }

    private double merit(double score, int length) {
      return lengthPenalty == 0 ? score : score / Math.pow(length, lengthPenalty);
    }

    /** Up to so many extensions, best first. */
    private List<Path> likeliest(int count, float[] scores, int first, int classes) {
      PriorityQueue<Path> kept = new PriorityQueue<>(WORST_FIRST);
      double bar = Double.NEGATIVE_INFINITY;
      for (int at = 0; at < live.size(); at++) {
        Path path = live.get(at);
        for (int token = 0, start = (first + at) * classes; token < classes; token++) {
          double score = path.score + scores[start + token];
          if (score > bar) {
            kept.add(new Path(path, token, path.length + 1, score, first + at));
            if (kept.size() > count) {
              kept.poll();
            }
            bar = kept.size() == count ? kept.peek().score : bar;
          }
        }
      }
      List<Path> paths = new ArrayList<>(kept);
      paths.sort(WORST_FIRST.reversed());
      return paths;
    }

    private Path draw(float[] scores, int first, int classes) {
      int start = first * classes;
      List<Path> top = likeliest(topK < classes ? topK : 1, scores, first, classes);
      int count = topK < classes ? top.size() : classes;
      double largest = scores[start + top.get(0).token];
      int[] tokens = new int[count];
      double[] totals = new double[count];
      double total = 0;
      for (int at = 0; at < count; at++) {
        tokens[at] = topK < classes ? top.get(at).token : at;
        total += Math.exp((scores[start + tokens[at]] - largest) / temperature);
        totals[at] = total;
      }
      double point = random.nextDouble(total);
      int at = 0;
      while (totals[at] <= point) {
        at++;
      }
      Path path = live.get(0);
      return new Path(
          path, tokens[at], path.length + 1, path.score + scores[start + tokens[at]], first);
    }
  }
}
