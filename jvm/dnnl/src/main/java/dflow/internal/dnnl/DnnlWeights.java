package dflow.internal.dnnl;

import static dflow.internal.dnnl.Rnn.BIAS;
import static dflow.internal.dnnl.Rnn.GRADIENT;
import static dflow.internal.dnnl.Rnn.HIDDEN_WEIGHTS;
import static dflow.internal.dnnl.Rnn.INPUT_WEIGHTS;
import static dflow.internal.dnnl.Rnn.PEEPHOLE;
import static dflow.internal.dnnl.Rnn.PROJECTION;
import static org.bytedeco.dnnl.global.dnnl.dnnl_ldgoi;
import static org.bytedeco.dnnl.global.dnnl.dnnl_ldoi;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Tensor;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Translates between PyTorch's parameters and oneDNN's. The layouts differ; oneDNN's GRU has its
 * first two gates the other way round; and it has one bias where PyTorch has two.
 */
final class DnnlWeights implements CellWeights {
  /** A weight matrix: its position among the primitive's arguments and among the parameters. */
  private record Weight(int position, int parameter, Layout plain, Map<Layout, Copy> copies) {}

  /** A parameter in oneDNN's form, as of some version of the weights. */
  private static final class Copy {
    final Tensor tensor;
    long version = -1;

    Copy(Tensor tensor) {
      this.tensor = tensor;
    }
  }

  private final Cell cell;
  private final List<Tensor> parameters;
  private final List<Weight> matrices;
  private final Arena arena;
  private Copy bias;
  private long version;

  DnnlWeights(Backend backend, Cell cell, List<Tensor> parameters) {
    this.cell = cell;
    this.parameters = parameters;
    arena = new Arena(backend);
    Weight input = matrix(INPUT_WEIGHTS, Cell.INPUT_WEIGHT, dnnl_ldgoi);
    Weight hidden = matrix(HIDDEN_WEIGHTS, Cell.HIDDEN_WEIGHT, dnnl_ldgoi);
    matrices =
        cell.projection() > 0
            ? List.of(input, hidden, matrix(PROJECTION, Cell.PROJECTION, dnnl_ldoi))
            : List.of(input, hidden);
  }

  private Weight matrix(int position, int parameter, int tag) {
    try (Descriptors make = new Descriptors()) {
      Layout plain = new Layout(make.tagged(tag, Rnn.matrixDims(cell, position)));
      return new Weight(position, parameter, plain, new HashMap<>());
    }
  }

  @Override
  public Cell cell() {
    return cell;
  }

  @Override
  public synchronized void refresh(Kernels kernels) {
    version++;
  }

  /** Puts the weights among a primitive's arguments, in the layouts that it wants. */
  synchronized void supply(
      Primitives primitives, Primitive primitive, Arena spare, Tensor[] arguments) {
    for (Weight matrix : matrices) {
      Layout wanted = primitive.layout(matrix.position);
      if (!isGru() && wanted.equals(matrix.plain)) {
        arguments[matrix.position] = parameters.get(matrix.parameter);
        continue;
      }
      Copy copy =
          matrix.copies.computeIfAbsent(
              wanted, layout -> new Copy(arena.allocate(layout.size(), 1)));
      if (copy.version != version) {
        Tensor source = parameters.get(matrix.parameter);
        if (isGru()) {
          source = swapGates(source, spare.like(source));
        }
        primitives.run(new Reorder(matrix.plain, wanted), source, copy.tensor);
        copy.version = version;
      }
      arguments[matrix.position] = copy.tensor;
    }
    if (bias == null) {
      bias = new Copy(arena.allocate(Rnn.biasRows(cell), cell.width()));
    }
    if (bias.version != version) {
      foldBiases();
      bias.version = version;
    }
    arguments[BIAS] = bias.tensor;
    arguments[PEEPHOLE] = cell.peephole() ? parameters.get(parameters.size() - 1) : null;
  }

  /** Converts the gradients among a backward primitive's arguments to PyTorch's form. */
  void collect(
      Primitives primitives,
      Primitive primitive,
      Arena spare,
      Tensor[] arguments,
      List<Tensor> results) {
    for (Weight matrix : matrices) {
      int position = GRADIENT + matrix.position;
      Tensor result = results.get(matrix.parameter);
      Tensor plain = isGru() ? spare.like(result) : result;
      primitives.run(
          new Reorder(primitive.layout(position), matrix.plain), arguments[position], plain);
      if (isGru()) {
        swapGates(plain, result);
      }
    }
    Tensor folded = arguments[GRADIENT + BIAS].reshape(cell.width());
    for (int half = 0; half < 2; half++) {
      Rows.gather(
          folded, biasRows(half), results.get(Cell.INPUT_BIAS + half).reshape(cell.width()));
    }
    if (cell.peephole()) {
      Rows.copy(arguments[GRADIENT + PEEPHOLE], results.get(results.size() - 1));
    }
  }

  private void foldBiases() {
    Rows.clear(bias.tensor);
    for (int half = 0; half < 2; half++) {
      Rows.scatter(
          parameters.get(Cell.INPUT_BIAS + half).reshape(cell.width()),
          biasRows(half),
          bias.tensor);
    }
  }

  /** For each gate of the input bias (half 0) or the hidden one, its row in oneDNN's bias. */
  private int[] biasRows(int half) {
    return switch (cell.kind()) {
      case LSTM -> new int[] {0, 1, 2, 3};
      case GRU_AFTER -> new int[] {1, 0, 2 + half};
      default -> new int[] {0};
    };
  }

  private boolean isGru() {
    return cell.gates() == 3;
  }

  private static Tensor swapGates(Tensor source, Tensor result) {
    int gate = source.size() / 3;
    Rows.gather(source.reshape(gate), new int[] {1, 0, 2}, result.reshape(gate));
    return result;
  }

  @Override
  public void close() {
    arena.close();
  }
}
