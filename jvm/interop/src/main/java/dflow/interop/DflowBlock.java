package dflow.interop;

import static dflow.internal.Arguments.given;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.AbstractBlock;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;
import dflow.DflowException;
import dflow.Network;
import dflow.ShapeException;
import java.util.HashMap;
import java.util.Map;

/**
 * A network as a DJL block, for inference behind a {@code Predictor}. The network's scope owns the
 * weights, and must stay open.
 *
 * <p>It takes an array for each input in the model's order, and then, if the sequences are padded,
 * one of their lengths. It gives an array for each output, in the first input's manager.
 */
public final class DflowBlock extends AbstractBlock {
  private final Network network;

  /** A block that runs this network. Predictors on many threads may share it. */
  public DflowBlock(Network network) {
    this.network = given("network", network);
    inputNames = network.model().inputNames();
  }

  @Override
  protected NDList forwardInternal(
      ParameterStore store, NDList arrays, boolean training, PairList<String, Object> options) {
    if (training) {
      throw new DflowException("DJL cannot train a dflow block. Use Scope.train.");
    }
    int count = inputNames.size();
    if (arrays.size() != count && arrays.size() != count + 1) {
      throw new ShapeException(
          "Expected the inputs %s and optional lengths, got %d arrays.", inputNames, arrays.size());
    }
    DjlConverter converter = new DjlConverter(arrays.head().getManager());
    Map<String, NDArray> inputs = new HashMap<>();
    inputNames.forEach(name -> inputs.put(name, arrays.get(inputs.size())));
    int[] lengths =
        arrays.size() == count
            ? null
            : Converter.whole("lengths", converter.read(arrays.get(count)).values());
    Map<String, NDArray> outputs = converter.predict(network, inputs, lengths);
    outputs.forEach((name, array) -> array.setName(name));
    return new NDList(outputs.values());
  }

  /** A time axis is -1, since it depends on the lengths. */
  @Override
  public Shape[] getOutputShapes(Shape[] inputs) {
    long rows = inputs[0].get(0);
    return network.model().outputs().stream()
        .map(
            port ->
                port.sequence() ? new Shape(rows, -1, port.width()) : new Shape(rows, port.width()))
        .toArray(Shape[]::new);
  }
}
