package dflow.internal.cudnn;

import dflow.internal.backend.Cell;
import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Tensor;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * A cell's parameters, and the weight spaces of the sweeps that start with it: its whole stack, or
 * its own layer when dropout comes between. Each is made when cuDNN first needs it.
 */
final class CudnnCell implements CellWeights {
  private final Cell cell;
  private final List<Tensor> parameters;
  private final Handles handles;

  /** cuDNN does not promise one layout for all its algorithms. */
  private record Key(int cells, Algorithm algorithm) {}

  private final Map<Key, WeightSpace> spaces = new HashMap<>();

  private volatile long version;

  CudnnCell(Cell cell, List<Tensor> parameters, Handles handles) {
    this.cell = cell;
    this.parameters = parameters;
    this.handles = handles;
  }

  @Override
  public Cell cell() {
    return cell;
  }

  List<Tensor> parameters() {
    return parameters;
  }

  /** Grows whenever the parameters change. */
  long version() {
    return version;
  }

  /**
   * The up-to-date weights of a sweep that starts with this cell, and that {@code rnn} is set to.
   */
  synchronized WeightSpace space(Sweep sweep, Rnn rnn, Stream stream, Transfers transfers) {
    Key key = new Key(sweep.cells().size(), rnn.algorithm());
    WeightSpace space = spaces.get(key);
    if (space == null) {
      Handles owner = handles.branch();
      List<CudnnCell> cells = sweep.cells().stream().map(CudnnCell.class::cast).toList();
      space = owner.build(() -> new WeightSpace(cells, rnn, stream, owner));
      handles.own(owner::close);
      spaces.put(key, space);
    }
    space.catchUp(transfers);
    return space;
  }

  @Override
  public synchronized void refresh(Kernels kernels) {
    version++;
  }

  @Override
  public synchronized void close() {
    handles.close();
  }
}
