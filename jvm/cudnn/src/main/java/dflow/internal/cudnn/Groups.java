package dflow.internal.cudnn;

import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * An index turned round, so that one thread can visit all the source rows of a result row in order.
 *
 * @param table for each group, where in this table its source rows start, and its result row; then
 *     the table's length; then the source rows
 */
record Groups(int count, int[] table) {
  /** Source row {@code i} goes to result row {@code index[i]}, or nowhere for -1. */
  static Groups of(int[] index) {
    long[] pairs =
        IntStream.range(0, index.length)
            .filter(row -> index[row] >= 0)
            .mapToLong(row -> (long) index[row] << 32 | row)
            .toArray();
    Arrays.sort(pairs);
    int[] starts =
        IntStream.range(0, pairs.length)
            .filter(at -> at == 0 || pairs[at] >> 32 != pairs[at - 1] >> 32)
            .toArray();
    int head = 2 * starts.length + 1;
    int[] table = new int[head + pairs.length];
    for (int group = 0; group < starts.length; group++) {
      table[2 * group] = head + starts[group];
      table[2 * group + 1] = (int) (pairs[starts[group]] >> 32);
    }
    table[head - 1] = table.length;
    for (int at = 0; at < pairs.length; at++) {
      table[head + at] = (int) pairs[at];
    }
    return new Groups(starts.length, table);
  }
}
