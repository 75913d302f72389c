package dflow.internal.ops;

import dflow.DflowException;
import dflow.ShapeException;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Program;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * A cuDNN network as a program of one recurrent layer, and where that program's parameters lie in
 * the flat {@code params}: every weight, then every bias. cuDNN's gates are in the engine's order,
 * so each parameter is one slice.
 */
public final class CudnnStack {
  private static final int MAX_LAYERS = 1000;

  /** The layer's name is part of the key of its dropout masks. */
  private static final String BLUEPRINT =
      """
      {"nodes": [
        {"name": "input", "kind": "sequence", "inputs": [], "options": {"width": %s}},
        {"name": "cudnn_rnn", "kind": "%s", "inputs": ["input"], "options": {
          "width": %s, "layers": %s, "direction": "%s", "dropout": %s, %s}}]}
      """;

  private final Program program;
  private final int units;
  private final String description;

  /** Where each parameter starts, or -1 for an input weight that is skipped. */
  private final int[] starts;

  private final List<List<Integer>> weights = new ArrayList<>();
  private final List<List<Integer>> biases = new ArrayList<>();
  private int size;

  /** The network of these options and sizes. */
  public CudnnStack(CudnnOptions options, int layers, int units, int inputSize) {
    check(options, layers, units, inputSize);
    this.units = units;
    description =
        "num_layers=%s, num_units=%s, input_size=%s, %s, %s, %s, num_proj=%s"
            .formatted(
                layers,
                units,
                inputSize,
                options.rnnMode(),
                options.inputMode(),
                options.direction(),
                options.numProj());
    program = Program.parse(blueprint(options, layers, units, inputSize));
    starts = new int[program.parameters().size()];
    boolean skip = !options.inputMode().equals("linear_input") && inputSize == units;
    for (int position = 0; position < starts.length; position++) {
      Program.Parameter parameter = program.parameters().get(position);
      if (skip && parameter.name().contains(".weight_ih_l0")) {
        starts[position] = -1;
      } else if (parameter.shape().size() == 2) {
        place(position, weights);
      }
    }
    for (int position = 0; position < starts.length; position++) {
      if (program.parameters().get(position).shape().size() == 1) {
        place(position, biases);
      }
    }
  }

  /** The length of {@code params}. */
  public int size() {
    return size;
  }

  /** The shape of each canonical weight. */
  public List<List<Integer>> weights() {
    return weights;
  }

  /** The shape of each canonical bias. */
  List<List<Integer>> biases() {
    return biases;
  }

  Program program() {
    return program;
  }

  String describe() {
    return description;
  }

  /** The values of {@code params}, if it has this network's length. */
  FloatBuffer check(Operand params) {
    return Checks.shaped("params", params, List.of(size), "the params size for " + description);
  }

  /** A parameter's part of a flat buffer, or null if it has none. */
  FloatBuffer slice(FloatBuffer flat, int position) {
    int start = starts[position];
    return start < 0 ? null : flat.slice(start, program.parameters().get(position).size());
  }

  /** The program's parameters. A skipped input weight is an identity matrix for each gate. */
  List<FloatBuffer> parameters(FloatBuffer params) {
    List<FloatBuffer> parameters = new ArrayList<>();
    for (Program.Parameter parameter : program.parameters()) {
      FloatBuffer values = slice(params, parameters.size());
      if (values == null) {
        values = FloatBuffer.allocate(parameter.size());
        for (int row = 0; row < parameter.rows(); row++) {
          values.put(row * units + row % units, 1f);
        }
      }
      parameters.add(values);
    }
    return parameters;
  }

  /** Appends a parameter as one block for each gate. A projection, being shorter, is one block. */
  private void place(int position, List<List<Integer>> blocks) {
    Program.Parameter parameter = program.parameters().get(position);
    starts[position] = size;
    size = Tensor.checkSize((long) size + parameter.size());
    List<Integer> block = new ArrayList<>(parameter.shape());
    block.set(0, Math.min(block.get(0), units));
    for (int row = 0; row < parameter.shape().get(0); row += units) {
      blocks.add(List.copyOf(block));
    }
  }

  private static void check(CudnnOptions options, int layers, int units, int inputSize) {
    if (layers < 1 || layers > MAX_LAYERS || units < 1 || inputSize < 1) {
      throw new ShapeException(
          "Expected 1 to %d layers and widths of 1 or more, got num_layers=%d, num_units=%d and"
              + " input_size=%d.",
          MAX_LAYERS, layers, units, inputSize);
    }
    if (options.numProj() > 0 && !options.isLstm()) {
      throw new DflowException(
          "num_proj needs rnn_mode 'lstm', got '" + options.rnnMode() + "'. Use num_proj=0.");
    }
    if (options.numProj() > units) {
      throw new ShapeException(
          "num_proj expects at most num_units, %d, got %d.", units, options.numProj());
    }
    if (options.inputMode().equals("skip_input") && inputSize != units) {
      throw new ShapeException(
          "input_mode 'skip_input' expects an input as wide as num_units, %d, got %d. Use"
              + " 'linear_input' or 'auto_select'.",
          units, inputSize);
    }
    long state = options.numProj() > 0 ? options.numProj() : units;
    if (units * Math.max(state, inputSize) > Tensor.MAX_SIZE / 8) {
      throw new ShapeException(
          "A gate's matrix holds up to %,d values, got num_units=%d and input_size=%d. Make the"
              + " network narrower.",
          Tensor.MAX_SIZE / 8, units, inputSize);
    }
  }

  private static String blueprint(CudnnOptions options, int layers, int units, int inputSize) {
    // As in cuDNN, a projection to the same width is none.
    Integer projection = options.numProj() % units == 0 ? null : options.numProj();
    String formula =
        switch (options.rnnMode()) {
          case "lstm" -> "\"peephole\": false, \"projection\": " + projection;
          case "gru" -> "\"reset\": \"after\"";
          case "rnn_relu" -> "\"activation\": \"relu\"";
          default -> "\"activation\": \"tanh\"";
        };
    String kind = options.rnnMode().startsWith("rnn") ? "rnn" : options.rnnMode();
    String direction = options.directions() == 2 ? "both" : "forward";
    return BLUEPRINT.formatted(
        inputSize, kind, units, layers, direction, options.dropout(), formula);
  }
}
