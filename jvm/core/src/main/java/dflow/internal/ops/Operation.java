package dflow.internal.ops;

import java.nio.FloatBuffer;
import java.util.List;

/** One call of an operator. Making it checks the arguments; the caller then makes room for it. */
public interface Operation {
  /** The shape of each result. */
  List<List<Integer>> shapes();

  /** Computes the results, into buffers of zeros. */
  void run(List<FloatBuffer> results);
}
