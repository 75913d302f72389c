package dflow.internal.graph;

import dflow.internal.backend.Kernels;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Tensor;
import dflow.internal.tape.Linear;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.util.Arrays;

/**
 * A linear map, as the parameters that it is made of.
 *
 * @param bias -1 for none
 * @param first the first of the {@code outputs} rows of the weight, and values of the bias, in use
 * @param taps a convolution's, whose weight is stored as [out, in, tap] and used as [out, tap, in]
 * @param inputsFirst whether the weight is [in, out], as on the right of {@code @}. Then it has no
 *     bias, and {@code outputs} counts its rows.
 */
record Product(int weight, int bias, int first, int outputs, int taps, boolean inputsFirst) {
  /** A dense layer's, or some gates of a cell. */
  static Product of(int weight, int bias, int first, int outputs) {
    return new Product(weight, bias, first, outputs, 1, false);
  }

  /** Where each value of a convolution's matrix lies in the stored weight. */
  private int[] byTap(Tensor stored) {
    int span = stored.width();
    int inputs = span / taps;
    int[] index = new int[stored.size()];
    Arrays.setAll(index, at -> at - at % span + at % inputs * taps + at % span / inputs);
    return index;
  }

  /** Fills a convolution's matrix from the stored weight. */
  void arrange(Kernels kernels, Tensor stored, Tensor matrix) {
    kernels.gather(stored.reshape(1), byTap(stored), matrix.reshape(1));
  }

  /** The map on a pass's tape, which carries its gradients back to the parameters. */
  Linear on(Pass pass, Matrix matrix) {
    Tape tape = pass.tape();
    Value stored = Movement.rows(tape, pass.parameter(weight), first, outputs);
    Value arranged =
        taps == 1
            ? stored
            : tape.record(
                matrix.tensor(),
                stored.tracked(),
                gradient ->
                    tape.workspace()
                        .kernels()
                        .scatter(
                            gradient.reshape(1),
                            byTap(stored.tensor()),
                            tape.gradientOf(stored).reshape(1)));
    Value shift = bias < 0 ? null : pass.parameter(bias);
    if (shift != null && shift.width() > outputs) {
      Value column = Movement.rows(tape, Movement.reshape(tape, shift, 1), first, outputs);
      shift = Movement.reshape(tape, column, outputs);
    }
    return new Linear(tape, matrix, arranged, shift, inputsFirst);
  }
}
