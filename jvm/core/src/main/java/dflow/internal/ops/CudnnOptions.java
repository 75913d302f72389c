package dflow.internal.ops;

import dflow.DflowException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The attributes that TensorFlow's forward and backward operators share. */
public record CudnnOptions(
    String rnnMode,
    String inputMode,
    String direction,
    float dropout,
    int seed,
    int seed2,
    int numProj,
    boolean timeMajor) {

  /** Refuses a value that no other option could make right. */
  public CudnnOptions {
    choice("rnn_mode", rnnMode, "rnn_relu", "rnn_tanh", "lstm", "gru");
    choice("input_mode", inputMode, "linear_input", "skip_input", "auto_select");
    choice("direction", direction, "unidirectional", "bidirectional");
    if (!(dropout >= 0 && dropout < 1)) {
      throw new DflowException("dropout must be at least 0 and below 1, got " + dropout + ".");
    }
    if (numProj < 0) {
      throw new DflowException("num_proj must be a width, or 0 for none, got " + numProj + ".");
    }
  }

  boolean isLstm() {
    return rnnMode.equals("lstm");
  }

  int directions() {
    return direction.equals("bidirectional") ? 2 : 1;
  }

  /** The two seeds as the high and low half of one. */
  long wholeSeed() {
    return (long) seed << 32 | Integer.toUnsignedLong(seed2);
  }

  /** Each option under TensorFlow's name. */
  Map<String, Object> byName() {
    Map<String, Object> options = new LinkedHashMap<>();
    options.put("rnn_mode", rnnMode);
    options.put("input_mode", inputMode);
    options.put("direction", direction);
    options.put("dropout", dropout);
    options.put("seed", seed);
    options.put("seed2", seed2);
    options.put("num_proj", numProj);
    options.put("time_major", timeMajor);
    return options;
  }

  private static void choice(String option, String value, String... choices) {
    if (value == null || !List.of(choices).contains(value)) {
      throw new DflowException(
          "%s must be one of %s, got '%s'.".formatted(option, List.of(choices), value));
    }
  }
}
