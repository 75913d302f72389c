package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_DIFF_DST;
import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_DIFF_SRC;
import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_DST;
import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_SRC;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Tensor;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/** An activation or its gradient, on a block of fixed size. */
record Activate(Activation activation, boolean backward, int rows, int width) implements Recipe {
  /**
   * Runs on tensors of any size, in blocks whose sizes are powers of two, so that few primitives
   * serve. The tensors are the source and the output, and for backward the two gradients.
   */
  static void run(Primitives primitives, Activation activation, Tensor... tensors) {
    int width = activation.spansRow() ? tensors[0].width() : 1;
    int total = tensors[0].size() / width;
    Tensor[] blocks = new Tensor[tensors.length];
    for (int start = 0, rows; start < total; start += rows) {
      rows = Integer.highestOneBit(total - start);
      for (int position = 0; position < tensors.length; position++) {
        blocks[position] = tensors[position].reshape(width).slice(start, rows);
      }
      primitives.run(new Activate(activation, tensors.length > 2, rows, width), blocks);
    }
  }

  @Override
  public int[] arguments() {
    return backward
        ? new int[] {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_SRC}
        : new int[] {DNNL_ARG_SRC, DNNL_ARG_DST};
  }

  @Override
  public int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    dnnl_memory_desc block = make.tagged(dnnl.dnnl_ab, rows, width);
    int inference = dnnl.dnnl_forward_inference;
    if (activation.spansRow()) {
      return backward
          ? dnnl.dnnl_softmax_backward_primitive_desc_create(
              result, engine, algorithm(), block, block, block, 1, null, attributes)
          : dnnl.dnnl_softmax_forward_primitive_desc_create(
              result, engine, inference, algorithm(), block, block, 1, attributes);
    }
    float alpha =
        switch (activation.kind()) {
          case LEAKY_RELU, ELU -> activation.alpha();
          case HARD_SIGMOID -> 1f / 6;
          case SILU, SOFTPLUS -> 1f;
          default -> 0f;
        };
    float beta = activation.kind() == Activation.Kind.HARD_SIGMOID ? 0.5f : 0f;
    return backward
        ? dnnl.dnnl_eltwise_backward_primitive_desc_create(
            result, engine, algorithm(), block, block, block, alpha, beta, null, attributes)
        : dnnl.dnnl_eltwise_forward_primitive_desc_create(
            result, engine, inference, algorithm(), block, block, alpha, beta, attributes);
  }

  private int algorithm() {
    return switch (activation.kind()) {
      case RELU, LEAKY_RELU -> dnnl.dnnl_eltwise_relu;
      case ELU -> dnnl.dnnl_eltwise_elu;
      case GELU -> dnnl.dnnl_eltwise_gelu_erf;
      case SILU -> dnnl.dnnl_eltwise_swish;
      case TANH -> dnnl.dnnl_eltwise_tanh;
      case SIGMOID -> dnnl.dnnl_eltwise_logistic;
      case HARD_SIGMOID -> dnnl.dnnl_eltwise_hardsigmoid;
      case SOFTPLUS -> dnnl.dnnl_eltwise_soft_relu;
      case SOFTMAX -> dnnl.dnnl_softmax_accurate;
      case LOG_SOFTMAX -> dnnl.dnnl_softmax_log;
    };
  }
}
