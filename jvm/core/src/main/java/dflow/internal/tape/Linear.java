package dflow.internal.tape;

import dflow.internal.backend.Matrix;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * {@code source · weightᵀ + bias}, for any number of sources. The weight's gradient waits until all
 * have had theirs, so a loop pays for one large product and not for a small one at every step.
 */
public final class Linear {
  private final Tape tape;
  private final Matrix matrix;
  private final Value weight;
  private final Value bias;
  private final boolean inputsFirst;
  private final boolean learns;
  private final List<Tensor> sources = new ArrayList<>();
  private final GradientRows results;

  /**
   * A map that has not been applied yet.
   *
   * @param weight the value that the matrix holds
   * @param bias one row, or null for none
   * @param inputsFirst whether the map is {@code source · weight} instead, with no bias
   */
  public Linear(Tape tape, Matrix matrix, Value weight, Value bias, boolean inputsFirst) {
    this.inputsFirst = inputsFirst;
    this.tape = tape;
    this.matrix = matrix;
    this.weight = weight;
    this.bias = bias;
    learns = weight.tracked || (bias != null && bias.tracked);
    results = new GradientRows(tape);
    if (learns) {
      tape.record(this::learn);
    }
  }

  /** The map's result for each row. */
  public Value apply(Value source) {
    int width = inputsFirst ? weight.width() : weight.rows();
    return record(source, null, tape.arena().allocate(source.rows(), width));
  }

  /** The map's result plus an addend, which is overwritten and so must have no other use. */
  public Value addTo(Value addend, Value source) {
    return record(source, addend, addend.tensor);
  }

  private Value record(Value source, Value addend, Tensor product) {
    boolean adds = addend != null;
    multiply(source.tensor, inputsFirst, bias == null ? null : bias.tensor, adds, product);
    Value result =
        tape.record(
            product,
            learns || source.tracked || (adds && addend.tracked),
            gradient -> {
              tape.derive(source, into -> multiply(gradient, !inputsFirst, null, false, into));
              if (adds) {
                tape.contribute(addend, gradient);
              }
            });
    result.home = adds ? addend.home : null;
    if (learns) {
      sources.add(Calculation.kept(tape, source.tensor));
      results.add(result);
    }
    return result;
  }

  private void multiply(Tensor source, boolean plain, Tensor shift, boolean adds, Tensor result) {
    if (plain) {
      tape.kernels().projectBackward(source, matrix, result);
    } else {
      tape.kernels().project(source, matrix, shift, adds, result);
    }
  }

  private void learn() {
    Tensor gradient = results.gradient();
    if (gradient == null) {
      return;
    }
    tape.derive(
        weight,
        into -> {
          Tensor inputs = tape.workspace().stack(sources);
          Tensor first = inputsFirst ? inputs : gradient;
          tape.kernels().matmul(first, true, inputsFirst ? gradient : inputs, false, into);
        });
    if (bias != null && bias.tracked) {
      tape.kernels().accumulate(gradient, tape.gradientOf(bias));
    }
  }
}
