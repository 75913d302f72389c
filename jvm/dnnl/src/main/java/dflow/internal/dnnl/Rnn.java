package dflow.internal.dnnl;

import dflow.dnnl.RnnForward;
import dflow.internal.backend.Cell;
import java.util.Arrays;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/**
 * One cell over a dense block of steps and rows, left to right.
 *
 * @param shared whether it runs on a team; a primitive remembers the thread count it was made with
 */
record Rnn(Cell cell, Phase phase, int steps, int rows, boolean shared) implements Recipe {
  /** Which way the primitive runs, and whether it fills a workspace. */
  enum Phase {
    INFERENCE,
    TRAINING,
    /** Adds to the weights' gradients. */
    BACKWARD,
    /** Overwrites the weights' gradients, which saves clearing them. */
    FIRST_BACKWARD;

    boolean backward() {
      return this == BACKWARD || this == FIRST_BACKWARD;
    }
  }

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

  /** The rows of oneDNN's bias: a GRU that resets after its product keeps one more. */
  static int biasRows(Cell cell) {
    return cell.kind() == Cell.Kind.GRU_AFTER ? 4 : cell.gates();
  }

  /** The logical dimensions of one of the three weight matrices. */
  static long[] matrixDims(Cell cell, int position) {
    return switch (position) {
      case INPUT_WEIGHTS -> new long[] {1, 1, cell.inputWidth(), cell.gates(), cell.width()};
      case HIDDEN_WEIGHTS -> new long[] {1, 1, cell.outputWidth(), cell.gates(), cell.width()};
      default -> new long[] {1, 1, cell.width(), cell.projection()};
    };
  }

  @Override
  public int[] arguments() {
    return phase.backward() ? IDS : Arrays.copyOf(IDS, GRADIENT);
  }

  @Override
  public int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    // Leaving the weights' format open is what selects the brgemm kernels.
    int any = dnnl.dnnl_format_tag_any;
    dnnl_memory_desc[] open = descriptors(make, any, any);
    if (phase.backward()) {
      return backward(
          result, engine, attributes, descriptors(make, dnnl.dnnl_ldgoi, dnnl.dnnl_ldoi), open);
    }
    int status = forward(result, engine, attributes, open);
    if (status == dnnl.dnnl_success && choseOpaqueWeights(result)) {
      // Such weights would need another copy for every batch size.
      dnnl.dnnl_primitive_desc_destroy(result);
      return forward(
          result, engine, attributes, descriptors(make, dnnl.dnnl_ldigo, dnnl.dnnl_ldio));
    }
    return status;
  }

  private static boolean choseOpaqueWeights(dnnl_primitive_desc described) {
    for (int position : new int[] {INPUT_WEIGHTS, HIDDEN_WEIGHTS, PROJECTION}) {
      dnnl_memory_desc weights =
          dnnl.dnnl_primitive_desc_query_md(described, dnnl.dnnl_query_exec_arg_md, IDS[position]);
      if (weights != null && Layout.isOpaque(weights)) {
        return true;
      }
    }
    return false;
  }

  /** The descriptors by position, with null for what this cell lacks. */
  private dnnl_memory_desc[] descriptors(Descriptors make, int weightsTag, int projectionTag) {
    dnnl_memory_desc[] all = new dnnl_memory_desc[WORKSPACE];
    all[INPUT] = make.tagged(dnnl.dnnl_tnc, steps, rows, cell.inputWidth());
    all[OUTPUT] = make.tagged(dnnl.dnnl_tnc, steps, rows, cell.outputWidth());
    all[FIRST_HIDDEN] = make.tagged(dnnl.dnnl_ldnc, 1, 1, rows, cell.outputWidth());
    all[LAST_HIDDEN] = all[FIRST_HIDDEN];
    all[INPUT_WEIGHTS] = make.tagged(weightsTag, matrixDims(cell, INPUT_WEIGHTS));
    all[HIDDEN_WEIGHTS] = make.tagged(weightsTag, matrixDims(cell, HIDDEN_WEIGHTS));
    all[BIAS] = make.tagged(dnnl.dnnl_ldgo, 1, 1, biasRows(cell), cell.width());
    if (cell.hasMemory()) {
      all[FIRST_MEMORY] = make.tagged(dnnl.dnnl_ldnc, 1, 1, rows, cell.width());
      all[LAST_MEMORY] = all[FIRST_MEMORY];
    }
    if (cell.peephole()) {
      all[PEEPHOLE] = make.tagged(dnnl.dnnl_ldgo, 1, 1, 3, cell.width());
    }
    if (cell.projection() > 0) {
      all[PROJECTION] = make.tagged(projectionTag, matrixDims(cell, PROJECTION));
    }
    return all;
  }

  private int forward(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      dnnl_memory_desc[] at) {
    return call().forward(result, engine, attributes, phase == Phase.TRAINING, at);
  }

  private int backward(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      dnnl_memory_desc[] at,
      dnnl_memory_desc[] by) {
    int flags = phase == Phase.FIRST_BACKWARD ? dnnl.dnnl_rnn_flags_diff_weights_overwrite : 0;
    return call().backward(result, engine, attributes, flags, null, at, by);
  }

  private RnnCall call() {
    RnnForward.Cell kind =
        switch (cell.kind()) {
          case LSTM -> RnnForward.Cell.LSTM;
          case GRU_AFTER -> RnnForward.Cell.LBR_GRU;
          case GRU_BEFORE -> throw new IllegalArgumentException("Plans never fuses " + cell);
          case TANH, RELU, SIGMOID -> RnnForward.Cell.VANILLA_RNN;
        };
    RnnForward.Activation activation =
        switch (cell.kind()) {
          case RELU -> RnnForward.Activation.RELU;
          case SIGMOID -> RnnForward.Activation.LOGISTIC;
          default -> RnnForward.Activation.TANH;
        };
    return new RnnCall(kind, RnnForward.Direction.LEFT2RIGHT, activation, cell.alpha());
  }
}
