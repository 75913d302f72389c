package dflow;

import dflow.internal.engine.Search;
import java.util.Arrays;
import java.util.List;

/**
 * What {@link Network#generate} wrote.
 *
 * @param tokens each row's new tokens, without the prompt or the end token: strings if the output
 *     has labels, and otherwise ids
 * @param scores each row's log-probability under the model, with that of the end token if it came
 */
public record Generated(Batch tokens, List<Double> scores) {
  static Generated of(Search.Path[] paths, List<String> labels) {
    int[][] ids = Arrays.stream(paths).map(Search.Path::tokens).toArray(int[][]::new);
    Batch tokens =
        labels.isEmpty()
            ? Batch.tokens(ids)
            : Batch.tokens(
                Arrays.stream(ids)
                    .map(row -> Arrays.stream(row).mapToObj(labels::get).toArray(String[]::new))
                    .toArray(String[][]::new));
    return new Generated(tokens, Arrays.stream(paths).map(Search.Path::score).toList());
  }
}
