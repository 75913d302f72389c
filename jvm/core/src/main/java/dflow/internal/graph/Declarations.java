package dflow.internal.graph;

import dflow.internal.backend.Cell;
import dflow.internal.backend.Tensor;
import dflow.internal.graph.Program.BoundCell;
import dflow.internal.graph.Program.Parameter;
import dflow.internal.graph.Program.StateEntry;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;

/** Gives positions to what layers ask for as they are lowered, so that no call looks up a name. */
final class Declarations {
  final List<Parameter> parameters = new ArrayList<>();
  List<StateEntry> states = new ArrayList<>();
  final List<BoundCell> cells = new ArrayList<>();
  final List<Product> products = new ArrayList<>();
  final List<float[]> constants = new ArrayList<>();

  /** See {@link dflow.internal.backend.Load#twoWay}. */
  long twoWay;

  private final Map<Product, Integer> productPositions = new HashMap<>();
  private final Map<String, Integer> parameterPositions = new HashMap<>();

  /** The keys of each recurrent node's state. */
  private final Map<String, Set<String>> recurrent = new HashMap<>();

  /** The position that each request for a parameter got, and the set of those for each owner. */
  private final List<Integer> requests = new ArrayList<>();

  private final Map<List<String>, Set<Integer>> owned = new HashMap<>();

  /** The values that one step of one row reads or keeps, over all the nodes so far. */
  private long values;

  /** Lowers a node, unless it is absurdly wide or shares only some of an owner's parameters. */
  Symbol admit(Node node, List<Shape> inputs, Supplier<Symbol> lowering) {
    inputs.forEach(input -> count(node, input.ids() ? 0 : input.width()));
    int first = requests.size();
    Symbol result = lowering.get();
    Set<Integer> own = new HashSet<>(requests.subList(first, requests.size()));
    node.require(
        own.isEmpty() && !node.has("step")
            || owned
                .computeIfAbsent(List.of(node.owner(), node.suffix()), owner -> own)
                .equals(own),
        "shares the parameters of another kind of layer");
    return result;
  }

  private void count(Node node, long more) {
    values += more;
    node.require(values <= Tensor.MAX_SIZE, "takes one step past the limit of 500,000,000 values");
  }

  int parameter(Node node, String suffix, List<Integer> shape) {
    double size = shape.stream().mapToDouble(extent -> extent).reduce(1, (a, b) -> a * b);
    node.require(size <= Tensor.MAX_SIZE, "has a parameter past the limit of 500,000,000 values");
    String name = node.owner() + (suffix.isEmpty() ? "" : "." + suffix) + node.suffix();
    Parameter parameter = new Parameter(name, shape);
    int position = parameterPositions.computeIfAbsent(name, fresh -> parameters.size());
    if (position == parameters.size()) {
      parameters.add(parameter);
    }
    node.require(
        parameters.get(position).shape().equals(shape), "shares a parameter of another shape");
    requests.add(position);
    return position;
  }

  int constant(float[] values) {
    constants.add(values);
    return constants.size() - 1;
  }

  int product(Product product) {
    int position = productPositions.computeIfAbsent(product, fresh -> products.size());
    if (position == products.size()) {
      products.add(product);
    }
    return position;
  }

  int state(Node node, String suffix, int depth, long width) {
    count(node, depth * Math.min(width, Integer.MAX_VALUE));
    states.add(new StateEntry(node.name() + "." + suffix, depth, (int) width));
    return states.size() - 1;
  }

  /** Lowers nodes whose state is no part of the program's, and gives its entries. */
  List<StateEntry> apart(Runnable lowering) {
    List<StateEntry> outer = states;
    List<StateEntry> own = states = new ArrayList<>();
    lowering.run();
    states = outer;
    return own;
  }

  /**
   * A recurrent node's state entry, which starts from the encoder's of that key if there is one.
   */
  Stack.Entry entry(Node node, String key, int depth, long width, String encoder) {
    recurrent.computeIfAbsent(node.name(), name -> new HashSet<>()).add(key);
    int initial = -1;
    for (int position = 0; encoder != null && position < states.size(); position++) {
      StateEntry source = states.get(position);
      if (source.name().equals(encoder + "." + key)) {
        boolean fits = source.depth() == depth && source.width() == width;
        node.require(fits, "starts from a state of another shape");
        initial = position;
      }
    }
    return new Stack.Entry(key, state(node, key, depth, width), initial);
  }

  /** Refuses an encoder, if there is one, with state that the node's entries have no place for. */
  void checkEncoder(Node node, String encoder) {
    Set<String> keys = encoder == null ? Set.of() : recurrent.get(encoder);
    node.require(
        keys != null && recurrent.get(node.name()).containsAll(keys),
        "starts from a state that it has no place for");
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
