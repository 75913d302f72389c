package dflow.internal.ops;

import dflow.ShapeException;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/** The conversions between the flat {@code params} and one array for each gate. */
public final class Canonical {
  private Canonical() {}

  /** Gives every weight, then every bias. */
  public static Operation fromParams(CudnnStack stack, Operand params) {
    List<List<Integer>> shapes = new ArrayList<>(stack.weights());
    shapes.addAll(stack.biases());
    return new Split(shapes, stack.check(params));
  }

  /** Gives {@code params}. */
  public static Operation toParams(CudnnStack stack, List<Operand> weights, List<Operand> biases) {
    List<FloatBuffer> parts = parts("weights", weights, stack.weights(), stack);
    parts.addAll(parts("biases", biases, stack.biases(), stack));
    return new Join(List.of(List.of(stack.size())), parts);
  }

  private static List<FloatBuffer> parts(
      String subject, List<Operand> arrays, List<List<Integer>> shapes, CudnnStack stack) {
    if (arrays.size() != shapes.size()) {
      throw new ShapeException(
          "%s expects %d arrays (for %s), got %d. Give each gate its own.",
          subject, shapes.size(), stack.describe(), arrays.size());
    }
    List<FloatBuffer> parts = new ArrayList<>();
    for (int index = 0; index < shapes.size(); index++) {
      String name = subject + "[" + index + "]";
      parts.add(Checks.shaped(name, arrays.get(index), shapes.get(index), "output width first"));
    }
    return parts;
  }

  private record Split(List<List<Integer>> shapes, FloatBuffer params) implements Operation {
    @Override
    public void run(List<FloatBuffer> results) {
      int start = 0;
      for (FloatBuffer result : results) {
        result.put(0, params, start, result.limit());
        start += result.limit();
      }
    }
  }

  private record Join(List<List<Integer>> shapes, List<FloatBuffer> parts) implements Operation {
    @Override
    public void run(List<FloatBuffer> results) {
      int start = 0;
      for (FloatBuffer part : parts) {
        results.get(0).put(start, part, 0, part.limit());
        start += part.limit();
      }
    }
  }
}
