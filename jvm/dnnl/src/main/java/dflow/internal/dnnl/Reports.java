package dflow.internal.dnnl;

import dflow.internal.backend.Kernels;
import java.util.Locale;

/** Says what a primitive is, for {@code explain}. */
final class Reports {
  private Reports() {}

  static void send(Kernels.Listener listener, Primitive primitive, long nanos) {
    String name = "reorder";
    String layout = "ab";
    if (primitive.recipe() instanceof Rnn rnn) {
      name =
          switch (rnn.cell().kind()) {
            case LSTM -> "lstm";
            case GRU_AFTER -> "lbr_gru";
            default -> "vanilla_rnn";
          };
      layout = primitive.layout(Rnn.HIDDEN_WEIGHTS).tag("ldigo");
    } else if (primitive.recipe() instanceof Matmul matmul) {
      name = "matmul";
      layout = matmul.weights().tag("ab");
    } else if (primitive.recipe() instanceof Activate activate) {
      name = activate.activation().kind().name().toLowerCase(Locale.ROOT);
    } else if (primitive.recipe() instanceof Reorder) {
      layout = primitive.layout(1).tag("abcde");
    }
    listener.ran(name, primitive.implementation(), layout, nanos);
  }
}
