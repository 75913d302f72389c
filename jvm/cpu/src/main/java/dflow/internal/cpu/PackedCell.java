package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import java.util.List;
import java.util.function.Consumer;

/** A cell's weights, as a sweep takes them in each direction of the pass. */
final class PackedCell implements CellWeights {
  private final Cell cell;

  /**
   * The input's, the state's and the candidate's weights, and then their biases. The candidate has
   * its own only in a reset-before GRU, and otherwise those are null.
   */
  private final Packed[] forward = new Packed[6];

  private final Packed[] backward = new Packed[6];

  PackedCell(CpuBackend backend, Cell cell, List<Tensor> parameters) {
    this.cell = cell;
    int gates = cell.gates();
    int hiddenGates = cell.kind() == Cell.Kind.GRU_BEFORE ? 2 : gates;
    add(backend, parameters, 0, 0, gates);
    add(backend, parameters, 1, 0, hiddenGates);
    if (hiddenGates < gates) {
      add(backend, parameters, 2, hiddenGates, 1);
    }
  }

  private void add(
      CpuBackend backend, List<Tensor> parameters, int place, int firstGate, int gates) {
    boolean input = place == 0;
    int first = firstGate * cell.width();
    int rows = gates * cell.width();
    Tensor weights = parameters.get(input ? Cell.INPUT_WEIGHT : Cell.HIDDEN_WEIGHT);
    Tensor bias = parameters.get(input ? Cell.INPUT_BIAS : Cell.HIDDEN_BIAS).reshape(1);
    require(weights.width() == (input ? cell.inputWidth() : cell.outputWidth()), "a cell");
    Format format = backend.format(weights.width(), cell.gates() * cell.width());
    forward[place] = new Packed(backend, weights.slice(first, rows), false, gates, true, format);
    forward[3 + place] =
        new Packed(backend, bias.slice(first, rows), false, gates, true, Format.FLOAT32);
    backward[place] = new Packed(backend, weights.slice(first, rows), true, 1, true, format);
  }

  @Override
  public Cell cell() {
    return cell;
  }

  /** That of the input's weights, or else of the state's. No backward sweep runs in int8. */
  Format format(boolean input) {
    return forward[input ? 0 : 1].format();
  }

  /** The addresses of the six copies for a forward sweep. */
  long[] forward(Commands commands) {
    return copies(forward, 0, commands);
  }

  /** The same for a backward sweep, which has no biases. */
  long[] backward(Commands commands, boolean toInput) {
    return copies(backward, toInput ? 0 : 1, commands);
  }

  private static long[] copies(Packed[] all, int first, Commands commands) {
    long[] copies = new long[all.length];
    for (int place = first; place < all.length; place++) {
      copies[place] = all[place] == null ? 0 : all[place].get(commands);
    }
    return copies;
  }

  @Override
  public void refresh(Kernels kernels) {
    forEach(packed -> packed.refresh(kernels));
  }

  @Override
  public void close() {
    forEach(Packed::close);
  }

  private void forEach(Consumer<Packed> action) {
    for (Packed[] all : List.of(forward, backward)) {
      for (Packed packed : all) {
        if (packed != null) {
          action.accept(packed);
        }
      }
    }
  }
}
