package dflow.internal.cudnn;

import java.util.ArrayList;
import java.util.List;

/** Copies that are put off, to be made side by side in one launch. A source of 0 gives zeros. */
final class Copies {
  /** The most chunks that one copy is cut into. */
  static final int MOST_CHUNKS = 256;

  private record Copy(long source, long result, long bytes) {}

  private final List<Copy> pending = new ArrayList<>();
  final Chunks chunks = new Chunks();

  /** Whether a copy would depend on the order, and so cannot join these. */
  boolean conflict(long source, int size, long result) {
    long bytes = Transfers.bytes(size);
    for (Copy other : pending) {
      if (overlap(result, bytes, other.result, other.bytes)
          || overlap(result, bytes, other.source, other.bytes)
          || overlap(source, bytes, other.result, other.bytes)) {
        return true;
      }
    }
    return false;
  }

  void add(long source, int size, long result) {
    pending.add(new Copy(source, result, Transfers.bytes(size)));
    chunks.add(size, Chunks.sizeFor(size, MOST_CHUNKS), source, result);
  }

  void clear() {
    pending.clear();
    chunks.clear();
  }

  private static boolean overlap(long one, long oneBytes, long other, long otherBytes) {
    return one != 0 && other != 0 && one < other + otherBytes && other < one + oneBytes;
  }
}
