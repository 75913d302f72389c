package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.internal.backend.Heads;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Commands.Kind;
import java.util.Objects;

/** Sends attention, and its gradient, to the native kernel. */
record Attention(Commands commands) {
  /** The gradient and the two sums are null, unless this is the backward pass. */
  void run(Heads heads, Tensor gradient, Tensor keySum, Tensor valueSum, Tensor result) {
    Tensor keys = heads.keys();
    int rows = heads.queries().rows();
    int width = heads.count() * heads.width();
    require(Rows.fits(heads.queries(), rows, heads.count() * heads.depth()), "attention");
    require(keys.width() == heads.queries().width() && heads.window() > 0, "attention");
    require(Rows.fits(heads.values(), keys.rows(), width), "attention");
    require(heads.present() == null || Rows.fits(heads.present(), keys.rows(), 1), "attention");
    require(Rows.fits(gradient == null ? result : gradient, rows, width), "attention");
    if (gradient != null) {
      require(Rows.alike(result, heads.queries()), "attention");
      require(Rows.alike(keySum, keys) && Rows.alike(valueSum, heads.values()), "attention");
    }
    long pairs = 0;
    for (Heads.Span span : heads.spans()) {
      Objects.checkFromIndexSize(span.query(), span.queries(), rows);
      Objects.checkFromIndexSize(span.key(), span.keys(), keys.rows());
      require(span.lead() >= 0, "attention");
      pairs += (long) span.queries() * Math.min(span.keys(), heads.window());
    }
    long items = Math.max(1, (long) heads.spans().size() * heads.count());
    int parts = (int) Math.min(items, commands.threads.productParts(pairs, keys.width() + width));
    commands.begin(Kind.ATTEND, parts).word(heads.count()).word(heads.depth()).word(heads.width());
    commands.word(heads.window()).at(heads.queries()).at(keys).at(heads.values());
    commands.at(heads.present()).at(gradient).at(result).at(keySum).at(valueSum);
    commands.word(heads.spans().size());
    for (Heads.Span span : heads.spans()) {
      commands.word(span.query()).word(span.queries());
      commands.word(span.key()).word(span.keys()).word(span.lead());
    }
    commands.end();
  }
}
