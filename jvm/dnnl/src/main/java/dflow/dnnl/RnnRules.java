package dflow.dnnl;

import static dflow.dnnl.Argument.ATTENTION;
import static dflow.dnnl.Argument.BIAS;
import static dflow.dnnl.Argument.DST_ITER;
import static dflow.dnnl.Argument.DST_ITER_C;
import static dflow.dnnl.Argument.DST_LAYER;
import static dflow.dnnl.Argument.SRC_ITER;
import static dflow.dnnl.Argument.SRC_ITER_C;
import static dflow.dnnl.Argument.SRC_LAYER;
import static dflow.dnnl.Argument.WEIGHTS_ITER;
import static dflow.dnnl.Argument.WEIGHTS_LAYER;
import static dflow.dnnl.Argument.WEIGHTS_PEEPHOLE;
import static dflow.dnnl.Argument.WEIGHTS_PROJECTION;
import static dflow.dnnl.RnnForward.word;

import dflow.ShapeException;
import dflow.dnnl.RnnForward.Cell;
import dflow.dnnl.RnnForward.Direction;
import dflow.dnnl.RnnForward.Propagation;
import dflow.internal.dnnl.Required;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Which tensors a recurrent operation has, and their dimensions and types. */
final class RnnRules {
  static final Set<Argument> MATRICES = EnumSet.of(WEIGHTS_LAYER, WEIGHTS_ITER, WEIGHTS_PROJECTION);

  private RnnRules() {}

  static void checkForward(Cell cell, Direction direction, Map<Argument, MemoryDescriptor> given) {
    Required.exactly(word(cell), wanted(cell, given.keySet()), given.keySet());
    checkDimensions(cell, direction, given);
    checkTypes(given);
    MemoryDescriptor attention = given.get(ATTENTION);
    // oneDNN's forward pass takes attention to be dense, and does not look at its strides.
    if (attention != null && !attention.isAny() && !"tnc".equals(attention.format())) {
      throw new ShapeException("attention must have the format tnc or any, got %s.", attention);
    }
  }

  static void checkBackward(RnnForward hint, Map<Argument, MemoryDescriptor> given) {
    if (hint.propagation() != Propagation.FORWARD_TRAINING) {
      throw new ShapeException(
          "The hint must be a forward_training pass, got %s, which leaves no workspace.",
          word(hint.propagation()));
    }
    Set<Argument> wanted = EnumSet.copyOf(hint.tensors().keySet());
    hint.tensors().keySet().forEach(argument -> wanted.add(argument.gradient()));
    Required.exactly("The backward pass of this hint", wanted, given.keySet());
    hint.tensors()
        .forEach(
            (argument, forward) -> {
              MemoryDescriptor again = given.get(argument);
              boolean same =
                  MATRICES.contains(argument)
                      ? again.dims().equals(forward.dims()) && again.type() == forward.type()
                      : again.equals(forward);
              if (!same) {
                throw new ShapeException(
                    "%s is %s in the hint, got %s. Leave it out to take the hint's.",
                    argument, forward, again);
              }
              MemoryDescriptor gradient = given.get(argument.gradient());
              if (!gradient.dims().equals(forward.dims()) || gradient.type() != DataType.FLOAT32) {
                throw new ShapeException(
                    "%s must be float32 with the dims %s of the hint's %s, got %s.",
                    argument.gradient(), forward.dims(), argument, gradient);
              }
            });
  }

  /** What the cell needs, and the optional tensors that are given or go with a given one. */
  private static Set<Argument> wanted(Cell cell, Set<Argument> given) {
    Set<Argument> wanted = EnumSet.of(SRC_LAYER, WEIGHTS_LAYER, WEIGHTS_ITER, BIAS, DST_LAYER);
    if (hasAttention(cell)) {
      wanted.add(ATTENTION);
    }
    List<List<Argument>> optional =
        cell == Cell.LSTM
            ? List.of(
                List.of(SRC_ITER, SRC_ITER_C),
                List.of(DST_ITER, DST_ITER_C),
                List.of(WEIGHTS_PEEPHOLE),
                List.of(WEIGHTS_PROJECTION))
            : List.of(List.of(SRC_ITER), List.of(DST_ITER));
    for (List<Argument> together : optional) {
      if (together.stream().anyMatch(given::contains)) {
        wanted.addAll(together);
      }
    }
    return wanted;
  }

  private static boolean hasAttention(Cell cell) {
    return cell == Cell.AUGRU || cell == Cell.LBR_AUGRU;
  }

  private static void checkDimensions(
      Cell cell, Direction direction, Map<Argument, MemoryDescriptor> given) {
    List<Long> input = dimsOf(given, SRC_LAYER, 3);
    List<Long> weights = dimsOf(given, WEIGHTS_LAYER, 5);
    long steps = input.get(0);
    long rows = input.get(1);
    long inputs = input.get(2);
    long layers = weights.get(0);
    long hidden = weights.get(4);
    long outputs =
        given.containsKey(WEIGHTS_PROJECTION)
            ? dimsOf(given, WEIGHTS_PROJECTION, 4).get(3)
            : hidden;
    long sides = direction == Direction.LEFT2RIGHT || direction == Direction.RIGHT2LEFT ? 1 : 2;
    long joined = direction == Direction.BIDIRECTIONAL_CONCAT ? 2 * outputs : outputs;
    long gates = cell == Cell.VANILLA_RNN ? 1 : cell == Cell.LSTM ? 4 : 3;
    long biases = cell == Cell.LBR_GRU || cell == Cell.LBR_AUGRU ? gates + 1 : gates;
    if (hasAttention(cell) && (layers > 1 || direction != Direction.LEFT2RIGHT)) {
      throw new ShapeException(
          "%s must be one layer, left2right, got %d, %s.", word(cell), layers, word(direction));
    }
    if (layers > 1 && inputs != outputs) {
      throw new ShapeException(
          "A stack of %d layers needs inputs as wide as its state, %d, got %d. Make the first layer"
              + " an operation of its own.",
          layers, outputs, inputs);
    }
    given.forEach(
        (argument, tensor) -> {
          List<Long> expected =
              switch (argument) {
                case SRC_ITER, DST_ITER -> List.of(layers, sides, rows, outputs);
                case SRC_ITER_C, DST_ITER_C -> List.of(layers, sides, rows, hidden);
                case ATTENTION -> List.of(steps, rows, 1L);
                case WEIGHTS_LAYER -> List.of(layers, sides, inputs, gates, hidden);
                case WEIGHTS_ITER -> List.of(layers, sides, outputs, gates, hidden);
                case WEIGHTS_PEEPHOLE -> List.of(layers, sides, 3L, hidden);
                case WEIGHTS_PROJECTION -> List.of(layers, sides, hidden, outputs);
                case BIAS -> List.of(layers, sides, biases, hidden);
                case DST_LAYER -> List.of(steps, rows, joined);
                default -> input;
              };
          if (!tensor.dims().equals(expected)) {
            throw new ShapeException(
                "%s of this %s %s must have the dims %s (%s), got %s. Their order does not depend"
                    + " on the format.",
                argument, word(direction), word(cell), expected, axes(argument), tensor.dims());
          }
        });
  }

  private static List<Long> dimsOf(
      Map<Argument, MemoryDescriptor> given, Argument argument, int rank) {
    List<Long> dims = given.get(argument).dims();
    if (dims.size() != rank) {
      throw new ShapeException(
          "%s must have %d dims (%s), got %s.", argument, rank, axes(argument), dims);
    }
    return dims;
  }

  private static String axes(Argument argument) {
    return switch (argument) {
      case SRC_LAYER, DST_LAYER, ATTENTION -> "steps, rows, width";
      case WEIGHTS_LAYER, WEIGHTS_ITER -> "layers, directions, inputs, gates, width";
      case WEIGHTS_PROJECTION -> "layers, directions, width, projection";
      case WEIGHTS_PEEPHOLE, BIAS -> "layers, directions, gates, width";
      default -> "layers, directions, rows, width";
    };
  }

  private static void checkTypes(Map<Argument, MemoryDescriptor> given) {
    DataType type = given.get(WEIGHTS_LAYER).type();
    if (type == DataType.UINT8) {
      throw new ShapeException("weights_layer must be float32 or bfloat16, got uint8.");
    }
    given.forEach(
        (argument, tensor) -> {
          Set<DataType> allowed =
              switch (argument) {
                case BIAS, SRC_ITER_C, DST_ITER_C -> EnumSet.of(DataType.FLOAT32, type);
                case WEIGHTS_PEEPHOLE -> EnumSet.of(DataType.FLOAT32);
                default -> EnumSet.of(type);
              };
          if (!allowed.contains(tensor.type())) {
            throw new ShapeException(
                "With %s weights, %s must be %s, got %s. A reorder converts between types.",
                word(type),
                argument,
                String.join(" or ", allowed.stream().map(RnnForward::word).toList()),
                tensor);
          }
        });
  }
}
