package dflow.internal.ops;

import dflow.ShapeException;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** What is known of the GRU cell without running it. */
public final class GruSignature {
  /** The operator's name in each library. */
  public static final Map<String, String> NAMES =
      Map.of("nd4j", "gruCell", "tensorflow", "GRUBlockCell", "onnx", "GRU");

  /** A batch size that is not known yet. */
  private static final int UNKNOWN = -1;

  static final List<String> INPUTS =
      List.of("x", "h_last", "ru_weight", "c_weight", "ru_bias", "c_bias");
  static final List<String> OUTPUTS = List.of("r", "u", "c", "h");

  private GruSignature() {}

  /** The shapes of the four outputs, from those of the six inputs. */
  public static List<List<Integer>> shapes(List<List<Integer>> inputs) {
    requireSix("shapes", inputs);
    List<Integer> x = matrix("x", inputs.get(0), "input");
    List<Integer> last = matrix("h_last", inputs.get(1), "hidden");
    int batch = x.get(0) == UNKNOWN ? last.get(0) : x.get(0);
    int hidden = last.get(1);
    if (last.get(0) != UNKNOWN) {
      Checks.shape("h_last", last, List.of(batch, hidden), "one row for each row of x");
    }
    Operand.size(List.of(2, hidden));
    int both = x.get(1) + hidden;
    Checks.shape(
        "ru_weight", inputs.get(2), List.of(both, 2 * hidden), "input + hidden, 2 * hidden");
    Checks.shape("c_weight", inputs.get(3), List.of(both, hidden), "input + hidden, hidden");
    Checks.shape("ru_bias", inputs.get(4), List.of(2 * hidden), "2 * hidden");
    Checks.shape("c_bias", inputs.get(5), List.of(hidden), "hidden");
    return Collections.nCopies(OUTPUTS.size(), List.of(batch, hidden));
  }

  /** The types of the four outputs, from those of the six inputs. */
  public static List<String> types(List<String> inputs) {
    requireSix("types", inputs);
    return Collections.nCopies(OUTPUTS.size(), Checks.floating("x", inputs.get(0)));
  }

  private static List<Integer> matrix(String subject, List<Integer> shape, String width) {
    Checks.rank(subject, shape, "batch", width);
    if (shape.get(0) < UNKNOWN || shape.get(1) < 1) {
      throw new ShapeException(
          "%s expects a batch of 0 or more and a known width of 1 or more, got %s.",
          subject, shape);
    }
    Operand.size(shape.subList(1, 2));
    return shape;
  }

  private static void requireSix(String what, List<?> inputs) {
    if (inputs.size() != INPUTS.size()) {
      throw new ShapeException("Expected the %s of %s, got %d.", what, INPUTS, inputs.size());
    }
  }
}
