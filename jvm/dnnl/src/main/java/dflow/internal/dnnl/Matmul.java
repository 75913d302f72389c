package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_DST;
import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_SRC;
import static org.bytedeco.dnnl.global.dnnl.DNNL_ARG_WEIGHTS;
import static org.bytedeco.dnnl.global.dnnl.DNNL_RUNTIME_DIM_VAL;
import static org.bytedeco.dnnl.global.dnnl.dnnl_matmul_primitive_desc_create;

import dflow.internal.backend.Tensor;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;

/**
 * A matrix product whose sizes come at run time, so that a new token count makes no primitive.
 *
 * @param shared whether it runs on a team; a primitive remembers the thread count it was made with
 */
record Matmul(boolean transposeLeft, boolean transposeRight, boolean shared) implements Recipe {
  @Override
  public int[] arguments() {
    return new int[] {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  }

  @Override
  public boolean shapedAtRunTime() {
    return true;
  }

  @Override
  public int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    long open = DNNL_RUNTIME_DIM_VAL;
    return dnnl_matmul_primitive_desc_create(
        result,
        engine,
        matrix(make, open, open, transposeLeft),
        matrix(make, open, open, transposeRight),
        null,
        matrix(make, open, open, false),
        attributes);
  }

  void run(Primitives primitives, Tensor left, Tensor right, Tensor result) {
    Primitive primitive = primitives.get(this);
    try (Descriptors make = new Descriptors()) {
      primitive.bind(
          matrix(make, left.rows(), left.width(), transposeLeft),
          matrix(make, right.rows(), right.width(), transposeRight),
          matrix(make, result.rows(), result.width(), false));
    }
    primitives.run(primitive, left, right, result);
  }

  private static dnnl_memory_desc matrix(
      Descriptors make, long rows, long width, boolean transpose) {
    return transpose ? make.matrix(width, rows, 1, width) : make.matrix(rows, width, width, 1);
  }
}
