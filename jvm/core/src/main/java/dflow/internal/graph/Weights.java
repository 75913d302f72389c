package dflow.internal.graph;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Backend;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Matrix;
import dflow.internal.backend.Tensor;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntPredicate;

/** A program's numbers on a device: its parameters, and what the backend has prepared from them. */
public final class Weights implements AutoCloseable {
  final List<CellWeights> cells = new ArrayList<>();
  final List<Matrix> matrices = new ArrayList<>();
  final List<Tensor> constants = new ArrayList<>();
  private final List<Tensor> parameters = new ArrayList<>();
  private final Program program;

  /** Weights that are still to be loaded. */
  public Weights(Program program) {
    this.program = program;
  }

  /** Takes the parameters, in the program's order. They and the arena outlive this. */
  public void load(List<Tensor> values, Backend backend, Kernels kernels, Arena arena) {
    parameters.addAll(values);
    for (float[] constant : program.constants()) {
      Tensor tensor = arena.allocate(1, constant.length);
      kernels.upload(FloatBuffer.wrap(constant), tensor);
      constants.add(tensor);
    }
    for (Program.BoundCell bound : program.cells()) {
      List<Tensor> tensors = new ArrayList<>();
      bound.parameters().forEach(position -> tensors.add(values.get(position)));
      cells.add(backend.prepare(bound.cell(), tensors));
    }
    for (Product product : program.products()) {
      Tensor stored = values.get(product.weight()).slice(product.first(), product.outputs());
      matrices.add(backend.prepare(product.taps() == 1 ? stored : arena.like(stored)));
    }
    refresh(kernels, position -> true);
  }

  /** The parameters, in the program's order. */
  public List<Tensor> parameters() {
    return parameters;
  }

  /** Catches up with the parameters whose positions pass the test. No call may be running. */
  public void refresh(Kernels kernels, IntPredicate changed) {
    for (int position = 0; position < cells.size(); position++) {
      if (program.cells().get(position).parameters().stream().anyMatch(changed::test)) {
        cells.get(position).refresh(kernels);
      }
    }
    for (int position = 0; position < matrices.size(); position++) {
      Product product = program.products().get(position);
      if (changed.test(product.weight())) {
        if (product.taps() > 1) {
          product.arrange(
              kernels, parameters.get(product.weight()), matrices.get(position).tensor());
        }
        matrices.get(position).refresh(kernels);
      }
    }
  }

  @Override
  public void close() {
    matrices.forEach(Matrix::close);
    cells.forEach(CellWeights::close);
  }
}
