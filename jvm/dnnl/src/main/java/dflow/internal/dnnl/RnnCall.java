package dflow.internal.dnnl;

import dflow.dnnl.RnnForward.Activation;
import dflow.dnnl.RnnForward.Cell;
import dflow.dnnl.RnnForward.Direction;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/**
 * oneDNN's function for each cell and pass. Tensors come at {@link RnnArguments}'s positions, null
 * if absent, and an AUGRU's attention takes the peephole's place. Each method returns the status.
 */
record RnnCall(Cell cell, Direction direction, Activation activation, float alpha) {
  // spotless:off
  int forward(
      dnnl_primitive_desc result, dnnl_engine engine, dnnl_primitive_attr attributes,
      boolean training, dnnl_memory_desc[] at) {
    int kind = training ? dnnl.dnnl_forward_training : dnnl.dnnl_forward_inference;
    return switch (cell) {
      case VANILLA_RNN -> dnnl.dnnl_vanilla_rnn_forward_primitive_desc_create(
          result, engine, kind, function(), way(),
          at[0], at[1], at[3], at[4], at[7], at[8], at[9],
          0, alpha, 0f, attributes);
      case LSTM -> dnnl.dnnl_lstm_forward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9], at[10],
          0, attributes);
      case GRU -> dnnl.dnnl_gru_forward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[3], at[4], at[7], at[8], at[9],
          0, attributes);
      case LBR_GRU -> dnnl.dnnl_lbr_gru_forward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[3], at[4], at[7], at[8], at[9],
          0, attributes);
      case AUGRU -> dnnl.dnnl_augru_forward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[5], at[3], at[4], at[7], at[8], at[9],
          0, attributes);
      case LBR_AUGRU -> dnnl.dnnl_lbr_augru_forward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[5], at[3], at[4], at[7], at[8], at[9],
          0, attributes);
    };
  }

  /** {@code at} describes the tensors, and {@code by} their gradients. The hint may be null. */
  int backward(
      dnnl_primitive_desc result, dnnl_engine engine, dnnl_primitive_attr attributes,
      int flags, dnnl_primitive_desc hint, dnnl_memory_desc[] at, dnnl_memory_desc[] by) {
    int kind = dnnl.dnnl_backward;
    return switch (cell) {
      case VANILLA_RNN -> dnnl.dnnl_vanilla_rnn_backward_primitive_desc_create(
          result, engine, kind, function(), way(),
          at[0], at[1], at[3], at[4], at[7], at[8], at[9],
          by[0], by[1], by[3], by[4], by[7], by[8], by[9],
          flags, alpha, 0f, hint, attributes);
      case LSTM -> dnnl.dnnl_lstm_backward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9], at[10],
          by[0], by[1], by[2], by[3], by[4], by[5], by[6], by[7], by[8], by[9], by[10],
          flags, hint, attributes);
      case GRU -> dnnl.dnnl_gru_backward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[3], at[4], at[7], at[8], at[9],
          by[0], by[1], by[3], by[4], by[7], by[8], by[9],
          flags, hint, attributes);
      case LBR_GRU -> dnnl.dnnl_lbr_gru_backward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[3], at[4], at[7], at[8], at[9],
          by[0], by[1], by[3], by[4], by[7], by[8], by[9],
          flags, hint, attributes);
      case AUGRU -> dnnl.dnnl_augru_backward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[5], at[3], at[4], at[7], at[8], at[9],
          by[0], by[1], by[5], by[3], by[4], by[7], by[8], by[9],
          flags, hint, attributes);
      case LBR_AUGRU -> dnnl.dnnl_lbr_augru_backward_primitive_desc_create(
          result, engine, kind, way(),
          at[0], at[1], at[5], at[3], at[4], at[7], at[8], at[9],
          by[0], by[1], by[5], by[3], by[4], by[7], by[8], by[9],
          flags, hint, attributes);
    };
  }
  // spotless:on

  private int way() {
    return switch (direction) {
      case LEFT2RIGHT -> dnnl.dnnl_unidirectional_left2right;
      case RIGHT2LEFT -> dnnl.dnnl_unidirectional_right2left;
      case BIDIRECTIONAL_CONCAT -> dnnl.dnnl_bidirectional_concat;
      case BIDIRECTIONAL_SUM -> dnnl.dnnl_bidirectional_sum;
    };
  }

  private int function() {
    return switch (activation) {
      case TANH -> dnnl.dnnl_eltwise_tanh;
      case RELU -> dnnl.dnnl_eltwise_relu;
      case LOGISTIC -> dnnl.dnnl_eltwise_logistic;
    };
  }
}
