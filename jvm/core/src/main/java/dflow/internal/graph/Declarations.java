package dflow.internal.graph;

import dflow.internal.backend.Cell;
import dflow.internal.graph.Program.BoundCell;
import dflow.internal.graph.Program.Parameter;
import dflow.internal.graph.Program.StateEntry;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Gives positions to what layers ask for as they are lowered, so that no call looks up a name. */
final class Declarations {
  final List<Parameter> parameters = new ArrayList<>();
  final List<StateEntry> states = new ArrayList<>();
  final List<BoundCell> cells = new ArrayList<>();
  final List<Product> products = new ArrayList<>();
  private final Map<Product, Integer> productPositions = new HashMap<>();
  private final Map<String, Integer> parameterPositions = new HashMap<>();

  int parameter(Node node, String suffix, List<Integer> shape) {
    Parameter parameter = new Parameter(node.owner() + "." + suffix + node.suffix(), shape);
    node.require(parameter.size() > 0, "has an empty parameter");
    int position = parameterPositions.computeIfAbsent(parameter.name(), name -> parameters.size());
    if (position == parameters.size()) {
      parameters.add(parameter);
    }
    node.require(
        parameters.get(position).shape().equals(shape), "shares a parameter of another shape");
    return position;
  }

  int product(Product product) {
    int position = productPositions.computeIfAbsent(product, fresh -> products.size());
    if (position == products.size()) {
      products.add(product);
    }
    return position;
  }

  int state(Node node, String suffix, int depth, int width) {
    states.add(new StateEntry(node.name() + "." + suffix, depth, width));
    return states.size() - 1;
  }

  /**
   * A recurrent node's state entry, which starts from the encoder's of that key if there is one.
   */
  Stack.Entry entry(Node node, String key, int depth, int width, String encoder) {
    node.require(width > 0, "has an empty state");
    int initial = -1;
    for (int position = 0; encoder != null && position < states.size(); position++) {
      StateEntry source = states.get(position);
      if (source.name().equals(encoder + "." + key)) {
        boolean fits = source.depth() == depth && source.width() == width;
        node.require(fits, "starts from a state of another shape");
        initial = position;
      }
    }
    return new Stack.Entry(state(node, key, depth, width), initial);
  }

  int cell(Node node, Cell cell, String suffix) {
    List<Integer> positions = new ArrayList<>();
    for (Cell.Part part : cell.parameters()) {
      positions.add(parameter(node, part.name() + suffix, part.shape()));
    }
    cells.add(new BoundCell(cell, positions));
    return cells.size() - 1;
  }
}
