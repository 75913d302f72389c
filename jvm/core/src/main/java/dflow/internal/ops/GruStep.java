package dflow.internal.ops;

import static dflow.internal.Arguments.given;
import static dflow.internal.backend.Arithmetic.ADD;
import static dflow.internal.backend.Arithmetic.MULTIPLY;
import static dflow.internal.backend.Arithmetic.SUBTRACT;
import static dflow.internal.tape.Calculation.combine;

import dflow.internal.backend.Activation;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import dflow.internal.backend.Workspace;
import dflow.internal.engine.Device;
import dflow.internal.tape.Calculation;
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
  private static final Activation SIGMOID = new Activation(Activation.Kind.SIGMOID, 0f);
  private static final Activation TANH = new Activation(Activation.Kind.TANH, 0f);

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
    Value gates = gate(tape, SIGMOID, x, last, values.get(2), values.get(4));
    Value r = Movement.columns(tape, gates, 0, last.width());
    Value u = Movement.columns(tape, gates, last.width(), last.width());
    Value c = gate(tape, TANH, x, combine(tape, MULTIPLY, r, last), values.get(3), values.get(5));
    Value kept = combine(tape, MULTIPLY, u, combine(tape, SUBTRACT, last, c));
    return List.of(r, u, c, combine(tape, ADD, c, kept));
  }

  /** {@code activation([x, state] · weight + bias)}. A dense layer's weight is the transpose. */
  private Value gate(
      Tape tape, Activation activation, Value x, Value state, Value weight, Value bias) {
    Value both = Movement.concat(tape, List.of(x, state));
    Kernels kernels = tape.workspace().kernels();
    Tensor result = tape.workspace().arena().allocate(both.rows(), weight.width());
    kernels.matmul(both.tensor(), false, weight.tensor(), false, result);
    Value product =
        tape.record(
            result,
            !gradients.isEmpty(),
            gradient -> {
              tape.derive(
                  both, into -> kernels.matmul(gradient, false, weight.tensor(), true, into));
              tape.derive(
                  weight, into -> kernels.matmul(both.tensor(), true, gradient, false, into));
            });
    return Calculation.activate(tape, activation, combine(tape, ADD, product, bias));
  }
}
