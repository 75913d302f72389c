package dflow.internal.ops;

import dflow.DflowException;
import dflow.internal.engine.Results;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** CudnnRNNBackpropV3. It gives the gradients of input, input_h, input_c and params. */
public final class CudnnBackward implements Operation {
  private static final List<String> OUTPUTS = List.of("output", "output_h", "output_c");

  private final Reserve reserve;
  private final CudnnInputs inputs;
  private final FloatBuffer stepGradients;
  private final List<FloatBuffer> stateGradients = new ArrayList<>();

  /**
   * Checks the arguments against the reserve.
   *
   * @param arrays the forward pass's four inputs and three outputs, then the outputs' gradients,
   *     where null means zeros
   */
  public CudnnBackward(CudnnOptions options, List<Operand> arrays, int[] lengths, Reserve reserve) {
    if (reserve == null) {
      throw new DflowException(
          "reserve_space must be the one that a forward pass gave with is_training on.");
    }
    this.reserve = reserve;
    reserve.requireSame(options);
    inputs = new CudnnInputs(options, arrays.subList(0, 4), lengths);
    reserve.requireSame(inputs);
    List<List<Integer>> shapes = inputs.outputShapes();
    for (int index = 0; index <= inputs.state.size(); index++) {
      String name = OUTPUTS.get(index);
      Checks.shaped(name, arrays.get(4 + index), shapes.get(index), "as the forward pass gave it");
      if (index > 0) {
        stateGradients.add(
            Checks.gradient(name + "_backprop", arrays.get(7 + index), shapes.get(index)));
      }
    }
    reserve.requireOutput(arrays.get(5).values());
    stepGradients = arrays.get(7) == null ? null : strip(arrays.get(7), shapes.get(0));
  }

  @Override
  public List<List<Integer>> shapes() {
    return List.of(
        inputs.padding.shape(inputs.inputWidth),
        inputs.hiddenShape,
        inputs.memoryShape,
        List.of(inputs.stack.size()));
  }

  @Override
  public void run(List<FloatBuffer> results) {
    reserve.use(
        pullback ->
            pullback.apply(
                Collections.singletonList(stepGradients),
                stateGradients,
                pass -> read(pass, results)));
  }

  private FloatBuffer strip(Operand gradient, List<Integer> shape) {
    FloatBuffer padded = Checks.shaped("output_backprop", gradient, shape, "its output's");
    return Checks.finite("output_backprop", inputs.padding.strip(padded, inputs.outputWidth));
  }

  private void read(Results pass, List<FloatBuffer> results) {
    inputs.padding.restore(
        steps -> {
          pass.readInputGradient(0, steps);
          pass.await();
        },
        inputs.inputWidth,
        results.get(0));
    for (int entry = 0; entry < inputs.state.size(); entry++) {
      pass.readStateGradient(entry, results.get(1 + entry));
    }
    for (int position = 0; position < inputs.stack.program().parameters().size(); position++) {
      FloatBuffer into = inputs.stack.slice(results.get(3), position);
      if (into != null) {
        pass.readParameterGradient(position, into);
      }
    }
  }
}
