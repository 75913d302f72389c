package dflow.internal.dnnl;

import dflow.DflowException;
import dflow.dnnl.Argument;
import dflow.dnnl.DataType;
import dflow.dnnl.MemoryDescriptor;
import dflow.dnnl.RnnBackward;
import dflow.dnnl.RnnDescriptor;
import dflow.dnnl.RnnForward;
import dflow.internal.cpu.Handles;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;
import org.bytedeco.dnnl.global.dnnl;

/**
 * One implementation of a caller's recurrent operation.
 *
 * @param skipped how many better implementations to pass over
 * @param usualFormats whether "any" means a tensor's usual format, instead of oneDNN's choice
 */
record RnnRequest(RnnDescriptor operation, int skipped, boolean usualFormats) implements Recipe {
  /** The forward pass itself, or the hint. */
  RnnForward forward() {
    return operation instanceof RnnBackward backward ? backward.hint() : (RnnForward) operation;
  }

  boolean backward() {
    return operation instanceof RnnBackward;
  }

  boolean training() {
    return forward().propagation() == RnnForward.Propagation.FORWARD_TRAINING;
  }

  /** Whether {@link AugruBackward} runs in oneDNN's place. */
  boolean replaced() {
    return backward() && (operation.tensors().containsKey(Argument.ATTENTION) || overruns());
  }

  /** oneDNN's GRU writes past its scratch space going backward, if the input is the wider. */
  private boolean overruns() {
    List<Long> dims = operation.tensors().get(Argument.WEIGHTS_LAYER).dims();
    return backward() && forward().cell() == RnnForward.Cell.GRU && dims.get(2) > dims.get(4);
  }

  /**
   * Whether oneDNN gets a dense copy of the input. Its backward pass reads the input as one matrix
   * whenever the output is one, whatever the input's own strides.
   */
  boolean copiesInput() {
    MemoryDescriptor input = operation.tensors().get(Argument.SRC_LAYER);
    return backward() && !input.isAny() && !"tnc".equals(input.format());
  }

  /**
   * The tensors as oneDNN gets them. A backward pass always has a first state: without one, oneDNN
   * gets the gradient of the recurrent weights wrong.
   */
  Map<Argument, MemoryDescriptor> tensors() {
    Map<Argument, MemoryDescriptor> all = new EnumMap<>(operation.tensors());
    if (copiesInput()) {
      all.put(Argument.SRC_LAYER, usual(Argument.SRC_LAYER));
    }
    if (backward() && !all.containsKey(Argument.SRC_ITER)) {
      MemoryDescriptor weights = all.get(Argument.WEIGHTS_ITER);
      all.put(Argument.SRC_ITER, state(weights.type(), weights.dims().get(2)));
      all.put(Argument.DIFF_SRC_ITER, state(DataType.FLOAT32, weights.dims().get(2)));
      if (forward().cell() == RnnForward.Cell.LSTM) {
        all.put(Argument.SRC_ITER_C, state(DataType.FLOAT32, weights.dims().get(4)));
        all.put(Argument.DIFF_SRC_ITER_C, all.get(Argument.SRC_ITER_C));
      }
    }
    return all;
  }

  private MemoryDescriptor state(DataType type, long width) {
    List<Long> stack = operation.tensors().get(Argument.WEIGHTS_ITER).dims();
    long rows = operation.tensors().get(Argument.SRC_LAYER).dims().get(1);
    return MemoryDescriptor.of(type, "ldnc", stack.get(0), stack.get(1), rows, width);
  }

  /** The arguments in the order of {@link #arguments}. */
  List<Argument> names() {
    List<Argument> names = new ArrayList<>(tensors().keySet());
    if (training()) {
      names.add(Argument.WORKSPACE);
    }
    return names;
  }

  boolean writes(Argument argument) {
    int position = position(argument);
    return position == RnnArguments.WORKSPACE
        || (backward()
            ? position >= RnnArguments.GRADIENT
                && position < RnnArguments.GRADIENT + RnnArguments.OUTPUT
            : position >= RnnArguments.OUTPUT);
  }

  /** A tensor in the plain format that oneDNN takes for it. */
  MemoryDescriptor usual(Argument argument) {
    boolean transposed = backward() && position(argument) < RnnArguments.GRADIENT;
    String format =
        switch (position(argument) % RnnArguments.GRADIENT) {
          case RnnArguments.INPUT, RnnArguments.OUTPUT -> "tnc";
          case RnnArguments.INPUT_WEIGHTS, RnnArguments.HIDDEN_WEIGHTS ->
              transposed ? "ldgoi" : "ldigo";
          case RnnArguments.PROJECTION -> transposed ? "ldoi" : "ldio";
          case RnnArguments.PEEPHOLE -> forward().cell() == RnnForward.Cell.LSTM ? "ldgo" : "tnc";
          case RnnArguments.BIAS -> "ldgo";
          default -> "ldnc";
        };
    return operation.tensors().get(argument).withFormat(format);
  }

  static boolean isMatrix(Argument argument) {
    int position = position(argument);
    return position == RnnArguments.INPUT_WEIGHTS
        || position == RnnArguments.HIDDEN_WEIGHTS
        || position == RnnArguments.PROJECTION;
  }

  static int id(Argument argument) {
    return switch (argument) {
      case ATTENTION -> dnnl.DNNL_ARG_AUGRU_ATTENTION;
      case DIFF_ATTENTION -> dnnl.DNNL_ARG_DIFF_AUGRU_ATTENTION;
      case SCRATCHPAD -> dnnl.DNNL_ARG_SCRATCHPAD;
      default -> RnnArguments.IDS[position(argument)];
    };
  }

  @Override
  public int[] arguments() {
    return names().stream().mapToInt(RnnRequest::id).toArray();
  }

  /** Gives {@code dnnl_last_impl_reached} if there are too few implementations. */
  @Override
  public int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make) {
    RnnForward pass = forward();
    if (overruns() && pass.direction() != RnnForward.Direction.LEFT2RIGHT) {
      throw new DflowException(
          "The backward pass of a gru whose input is wider than its state must be left2right:"
              + " oneDNN's own overruns its memory there. Use lbr_gru, or dflow's gru layer.");
    }
    RnnCall call = new RnnCall(pass.cell(), pass.direction(), pass.activation(), pass.alpha());
    dnnl_memory_desc[] at = descriptors(make);
    if (!backward()) {
      return advance(call.forward(result, engine, attributes, training(), at), result);
    }
    dnnl_primitive_desc hint = new dnnl_primitive_desc();
    try (Handles handles = new Handles()) {
      int status = new RnnRequest(pass, 0, usualFormats).describe(hint, engine, attributes, make);
      if (status != dnnl.dnnl_success) {
        return status;
      }
      handles.own(status, pass, () -> dnnl.dnnl_primitive_desc_destroy(hint));
      dnnl_memory_desc[] by = Arrays.copyOfRange(at, RnnArguments.GRADIENT, at.length);
      return advance(call.backward(result, engine, attributes, 0, hint, at, by), result);
    }
  }

  private int advance(int created, dnnl_primitive_desc result) {
    int status = created;
    for (int count = 0; count < skipped && status == dnnl.dnnl_success; count++) {
      status = dnnl.dnnl_primitive_desc_next_impl(result);
      if (status != dnnl.dnnl_success) {
        dnnl.dnnl_primitive_desc_destroy(result);
      }
    }
    return status;
  }

  private dnnl_memory_desc[] descriptors(Descriptors make) {
    dnnl_memory_desc[] at = new dnnl_memory_desc[RnnArguments.IDS.length];
    for (Map.Entry<Argument, MemoryDescriptor> tensor : tensors().entrySet()) {
      boolean fixed = usualFormats && tensor.getValue().isAny();
      at[position(tensor.getKey())] =
          Formats.describe(make, fixed ? usual(tensor.getKey()) : tensor.getValue());
    }
    return at;
  }

  private static int position(Argument argument) {
    int position =
        switch (argument) {
          case SRC_LAYER, DIFF_SRC_LAYER -> RnnArguments.INPUT;
          case SRC_ITER, DIFF_SRC_ITER -> RnnArguments.FIRST_HIDDEN;
          case SRC_ITER_C, DIFF_SRC_ITER_C -> RnnArguments.FIRST_MEMORY;
          case WEIGHTS_LAYER, DIFF_WEIGHTS_LAYER -> RnnArguments.INPUT_WEIGHTS;
          case WEIGHTS_ITER, DIFF_WEIGHTS_ITER -> RnnArguments.HIDDEN_WEIGHTS;
          case WEIGHTS_PEEPHOLE, DIFF_WEIGHTS_PEEPHOLE, ATTENTION, DIFF_ATTENTION ->
              RnnArguments.PEEPHOLE;
          case WEIGHTS_PROJECTION, DIFF_WEIGHTS_PROJECTION -> RnnArguments.PROJECTION;
          case BIAS, DIFF_BIAS -> RnnArguments.BIAS;
          case DST_LAYER, DIFF_DST_LAYER -> RnnArguments.OUTPUT;
          case DST_ITER, DIFF_DST_ITER -> RnnArguments.LAST_HIDDEN;
          case DST_ITER_C, DIFF_DST_ITER_C -> RnnArguments.LAST_MEMORY;
          case WORKSPACE -> RnnArguments.WORKSPACE;
          case SCRATCHPAD, SRC, DST -> throw new IllegalArgumentException(argument.name());
        };
    return argument.name().startsWith("DIFF_") ? RnnArguments.GRADIENT + position : position;
  }

  @Override
  public String toString() {
    return operation.toString();
  }
}
