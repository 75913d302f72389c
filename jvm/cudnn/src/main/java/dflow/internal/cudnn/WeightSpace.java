package dflow.internal.cudnn;

import static dflow.internal.backend.Cell.INPUT_BIAS;
import static dflow.internal.backend.Cell.INPUT_WEIGHT;
import static dflow.internal.backend.Cell.PROJECTION;

import dflow.DflowException;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.List;

/** Some cells' parameters in the one buffer that cuDNN takes. Only cuDNN knows its layout. */
final class WeightSpace {
  /** cuDNN's number for an LSTM's projection. */
  private static final int PROJECTION_ID = 8;

  /**
   * Floats that lie from byte {@code start} in a parameter, and from {@code place} in the space.
   */
  private record Piece(int parameter, long start, long place, int size) {}

  final long address;
  final long bytes;
  private final List<CudnnCell> cells;
  private final List<Tensor> parameters = new ArrayList<>();
  private final List<Piece> pieces = new ArrayList<>();
  private long version = -1;

  /** The space for the network that {@code rnn} is set to. */
  WeightSpace(List<CudnnCell> cells, Rnn rnn, Stream stream, Handles owner) {
    this.cells = cells;
    bytes = rnn.weightBytes();
    address = stream.allocate(bytes, owner);
    stream.clear(address, bytes);
    for (int depth = 0; depth < cells.size(); depth++) {
      int first = parameters.size();
      parameters.addAll(cells.get(depth).parameters());
      Cell cell = cells.get(depth).cell();
      int gates = cell.gates();
      // cuDNN numbers the input's gates and then the state's, each in PyTorch's order.
      List<Rnn.Linear> linears = new ArrayList<>();
      for (int id = 0; id < 2 * gates; id++) {
        linears.add(rnn.locate(this, depth, id));
        add(first + INPUT_WEIGHT + id / gates, id % gates, gates, linears.get(id).matrix());
      }
      for (int id = 0; id < 2 * gates; id++) {
        add(first + INPUT_BIAS + id / gates, id % gates, gates, linears.get(id).bias());
      }
      if (cell.projection() > 0) {
        add(first + PROJECTION, 0, 1, rnn.locate(this, depth, PROJECTION_ID).matrix());
      }
    }
  }

  /** Copies the parameters in, if any has changed. */
  void catchUp(Transfers transfers) {
    long latest = 0;
    for (CudnnCell cell : cells) {
      latest += cell.version();
    }
    if (latest != version) {
      for (Piece piece : pieces) {
        long source = parameters.get(piece.parameter).address() + piece.start;
        transfers.copy(source, piece.size, address + piece.place);
      }
      // Another thread may use the space next, and knows nothing of this one's copies.
      transfers.flush();
      version = latest;
    }
  }

  /** Copies a buffer of this layout into tensors shaped like the parameters. */
  void unpack(long source, List<Tensor> results, Transfers transfers) {
    for (Piece piece : pieces) {
      long result = results.get(piece.parameter).address() + piece.start;
      transfers.copy(source + piece.place, piece.size, result);
    }
  }

  /** Notes where one gate of a parameter lies. Gates that follow each other are copied as one. */
  private void add(int parameter, int gate, int gates, Rnn.Part part) {
    int size = parameters.get(parameter).size() / gates;
    long length = Transfers.bytes(size);
    long place = part.address() - address;
    if (part.size() != size || place < 0 || place + length > bytes) {
      throw new DflowException(
          "cuDNN placed %d weights at byte %d of %d, where dflow expected %d. Please report it."
              .formatted(part.size(), place, bytes, size));
    }
    Piece last = gate == 0 ? null : pieces.get(pieces.size() - 1);
    if (last != null && last.place + Transfers.bytes(last.size) == place) {
      pieces.set(pieces.size() - 1, new Piece(parameter, last.start, last.place, last.size + size));
    } else {
      pieces.add(new Piece(parameter, gate * length, place, size));
    }
  }
}
