package dflow.internal.dnnl;

import org.bytedeco.dnnl.global.dnnl;

/** The arguments of oneDNN's RNN primitives, in the order that dflow lists them. */
final class RnnArguments {
  // Positions among the arguments. Backward's gradients follow at GRADIENT plus these.
  static final int INPUT = 0;
  static final int FIRST_HIDDEN = 1;
  static final int FIRST_MEMORY = 2;
  static final int INPUT_WEIGHTS = 3;
  static final int HIDDEN_WEIGHTS = 4;
  static final int PEEPHOLE = 5;
  static final int PROJECTION = 6;
  static final int BIAS = 7;
  static final int OUTPUT = 8;
  static final int LAST_HIDDEN = 9;
  static final int LAST_MEMORY = 10;
  static final int WORKSPACE = 11;
  static final int GRADIENT = 12;

  static final int[] IDS = {
    dnnl.DNNL_ARG_SRC_LAYER,
    dnnl.DNNL_ARG_SRC_ITER,
    dnnl.DNNL_ARG_SRC_ITER_C,
    dnnl.DNNL_ARG_WEIGHTS_LAYER,
    dnnl.DNNL_ARG_WEIGHTS_ITER,
    dnnl.DNNL_ARG_WEIGHTS_PEEPHOLE,
    dnnl.DNNL_ARG_WEIGHTS_PROJECTION,
    dnnl.DNNL_ARG_BIAS,
    dnnl.DNNL_ARG_DST_LAYER,
    dnnl.DNNL_ARG_DST_ITER,
    dnnl.DNNL_ARG_DST_ITER_C,
    dnnl.DNNL_ARG_WORKSPACE,
    dnnl.DNNL_ARG_DIFF_SRC_LAYER,
    dnnl.DNNL_ARG_DIFF_SRC_ITER,
    dnnl.DNNL_ARG_DIFF_SRC_ITER_C,
    dnnl.DNNL_ARG_DIFF_WEIGHTS_LAYER,
    dnnl.DNNL_ARG_DIFF_WEIGHTS_ITER,
    dnnl.DNNL_ARG_DIFF_WEIGHTS_PEEPHOLE,
    dnnl.DNNL_ARG_DIFF_WEIGHTS_PROJECTION,
    dnnl.DNNL_ARG_DIFF_BIAS,
    dnnl.DNNL_ARG_DIFF_DST_LAYER,
    dnnl.DNNL_ARG_DIFF_DST_ITER,
    dnnl.DNNL_ARG_DIFF_DST_ITER_C
  };

  private RnnArguments() {}
}
