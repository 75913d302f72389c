package dflow.internal.ops;

import static dflow.internal.Arguments.given;

import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import dflow.internal.engine.Device;
import dflow.internal.tape.Calculation;
import dflow.internal.tape.Fused;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Tape;
import dflow.internal.tape.Value;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * One step of a reset-before GRU, or its gradient. It runs on a tape: no fused cell shows gates.
 */
public final class GruStep implements Operation {

  private final Device device;
  private final List<Operand> inputs;
  private final List<List<Integer>> inputShapes = new ArrayList<>();
  private final List<List<Integer>> outputShapes;

  /** One for each output, with null for zeros. It is empty for a forward call. */
  private final List<FloatBuffer> gradients = new ArrayList<>();

  private GruStep(Device device, List<Operand> inputs) {
    this.device = device;
    this.inputs = inputs;
    for (int index = 0; index < inputs.size(); index++) {
      String name = GruSignature.INPUTS.get(index);
      Checks.finite(name, given(name, inputs.get(index)).values());
      inputShapes.add(inputs.get(index).shape());
    }
    outputShapes = GruSignature.shapes(inputShapes);
  }

  /** Gives r, u, c and h from the six inputs. */
  public static Operation forward(Device device, List<Operand> inputs) {
    return new GruStep(device, inputs);
  }

  /** Gives the gradients of the six inputs from those of the outputs, where null means zeros. */
  public static Operation backward(Device device, List<Operand> inputs, List<Operand> gradients) {
    GruStep step = new GruStep(device, inputs);
    for (int index = 0; index < gradients.size(); index++) {
      String name = "d_" + GruSignature.OUTPUTS.get(index);
      step.gradients.add(Checks.gradient(name, gradients.get(index), step.outputShapes.get(index)));
    }
    return step;
  }

  @Override
  public List<List<Integer>> shapes() {
    return gradients.isEmpty() ? outputShapes : inputShapes;
  }

  @Override
  public void run(List<FloatBuffer> results) {
    device.call(
        device,
        workspace -> {
          List<Tensor> tensors = compute(workspace);
          for (int index = 0; index < tensors.size(); index++) {
            workspace.kernels().download(tensors.get(index), results.get(index));
          }
        });
  }

  private List<Tensor> compute(Workspace workspace) {
    Tape tape = new Tape(workspace, false);
    List<Value> values = new ArrayList<>();
    for (Operand input : inputs) {
      int width = input.shape().get(input.shape().size() - 1);
      int rows = input.values().limit() / width;
      values.add(Movement.upload(tape, input.values(), rows, width, !gradients.isEmpty()));
    }
    List<Value> outputs = cell(tape, values);
    if (gradients.isEmpty()) {
      return outputs.stream().map(Value::tensor).toList();
    }
    for (int index = 0; index < outputs.size(); index++) {
      Value output = outputs.get(index);
      FloatBuffer given = gradients.get(index);
      if (given != null) {
        tape.contribute(
            output, Movement.upload(tape, given, output.rows(), output.width(), false).tensor());
      }
    }
    tape.backward();
    return values.stream().map(tape::gradientOf).toList();
  }

  private List<Value> cell(Tape tape, List<Value> values) {
    Value x = values.get(0);
    Value last = values.get(1);
    Value gates = gate(tape, "sigmoid", x, last, values.get(2), values.get(4));
    Value r = Movement.columns(tape, gates, 0, last.width());
    Value u = Movement.columns(tape, gates, last.width(), last.width());
    Value recalled = apply(tape, "(multiply x y)", r, last);
    Value c = gate(tape, "tanh", x, recalled, values.get(3), values.get(5));
    return List.of(r, u, c, apply(tape, "(add x (multiply y (subtract z x)))", c, u, last));
  }

  /** {@code activation([x, state] · weight + bias)}. A dense layer's weight is the transpose. */
  private static Value gate(
      Tape tape, String activation, Value x, Value state, Value weight, Value bias) {
    Value product =
        Calculation.matmul(tape, Movement.concat(tape, List.of(x, state)), weight, false);
    return apply(tape, "(" + activation + " (add x y))", product, bias);
  }

  private static Value apply(Tape tape, String expression, Value... operands) {
    return Fused.of(operands[0].width(), expression).apply(tape, operands[0].rows(), operands)[0];
  }
}
