package dflow.dnnl;

import java.util.Locale;

/**
 * A primitive's argument. Dimensions are T steps, N rows, I inputs, H hidden width, P projection
 * width (H if none), L layers, D directions and G gates. A gradient has its tensor's dimensions.
 */
public enum Argument {
  /** The input, {@code T,N,I}. */
  SRC_LAYER,
  /** The first hidden state, {@code L,D,N,P}. Optional: zeros. */
  SRC_ITER,
  /** An LSTM's first cell state, {@code L,D,N,H}. It goes with {@link #SRC_ITER}. */
  SRC_ITER_C,
  /** An AUGRU's attention, {@code T,N,1}. */
  ATTENTION,
  /** {@code L,D,I,G,H}. */
  WEIGHTS_LAYER,
  /** {@code L,D,P,G,H}. */
  WEIGHTS_ITER,
  /** Optional, for an LSTM: {@code L,D,3,H}. */
  WEIGHTS_PEEPHOLE,
  /** Optional, for an LSTM: {@code L,D,H,P}. */
  WEIGHTS_PROJECTION,
  /** {@code L,D,G,H}, with G + 1 for a linear-before-reset cell. */
  BIAS,
  /** The output, {@code T,N,P}, with 2P for concatenated directions. */
  DST_LAYER,
  /** The last hidden state, {@code L,D,N,P}. Optional. */
  DST_ITER,
  /** An LSTM's last cell state, {@code L,D,N,H}. It goes with {@link #DST_ITER}. */
  DST_ITER_C,
  DIFF_SRC_LAYER,
  DIFF_SRC_ITER,
  DIFF_SRC_ITER_C,
  DIFF_ATTENTION,
  DIFF_WEIGHTS_LAYER,
  DIFF_WEIGHTS_ITER,
  DIFF_WEIGHTS_PEEPHOLE,
  DIFF_WEIGHTS_PROJECTION,
  DIFF_BIAS,
  DIFF_DST_LAYER,
  DIFF_DST_ITER,
  DIFF_DST_ITER_C,
  /** What a forward pass in training leaves for one backward pass. */
  WORKSPACE,
  /** Temporary room, under {@link Attributes.Scratchpad#USER}. */
  SCRATCHPAD,
  /** What a reorder reads. */
  SRC,
  /** What a reorder writes. */
  DST;

  /** The gradient of this tensor of a forward pass. */
  Argument gradient() {
    return valueOf("DIFF_" + name());
  }

  /** The name in lower case, as oneDNN's manual writes it. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
