package dflow.internal.cudnn;

import dflow.internal.backend.Heads;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Launches the kernels of attention.cu. */
record Attention(Launcher launcher, Transfers transfers, Scratch scratch) {
  void forward(Heads heads, Tensor result) {
    launch("attend", heads, keysOfQueries(heads), result);
  }

  void backward(Heads heads, Tensor gradient, Tensor keySum, Tensor valueSum, Tensor result) {
    long notes = scratch.reserve(3L * Float.BYTES * heads.queries().rows() * heads.count());
    launch("attend_queries", heads, keysOfQueries(heads), gradient, notes, result);
    launch("attend_keys", heads, queriesOfKeys(heads), gradient, notes, keySum, valueSum);
  }

  private void launch(String kernel, Heads heads, int[] seen, Object... others) {
    List<Object> arguments = new ArrayList<>(List.of(heads.count(), heads.depth(), heads.width()));
    arguments.add(transfers.table(seen));
    arguments.addAll(Arrays.asList(heads.queries(), heads.keys(), heads.values(), heads.present()));
    arguments.addAll(List.of(others));
    launcher.overRows(kernel, seen.length / 2 * heads.count(), arguments.toArray());
  }

  /** For each query, the first key that it sees, and the end of those. */
  private static int[] keysOfQueries(Heads heads) {
    int[] table = new int[2 * heads.queries().rows()];
    for (Heads.Span span : heads.spans()) {
      for (int query = 0; query < span.queries(); query++) {
        long end = query + 1L + span.lead();
        table[2 * (span.query() + query)] = span.key() + clamp(end - heads.window(), span.keys());
        table[2 * (span.query() + query) + 1] = span.key() + clamp(end, span.keys());
      }
    }
    return table;
  }

  /** For each key, the first query that sees it, and the end of those. */
  private static int[] queriesOfKeys(Heads heads) {
    int[] table = new int[2 * heads.keys().rows()];
    for (Heads.Span span : heads.spans()) {
      for (int key = 0; key < span.keys(); key++) {
        long first = key - span.lead();
        int at = 2 * (span.key() + key);
        table[at] = span.query() + clamp(first, span.queries());
        table[at + 1] = span.query() + clamp(first + heads.window(), span.queries());
      }
    }
    return table;
  }

  private static int clamp(long position, int count) {
    return (int) Math.max(0, Math.min(count, position));
  }
}
