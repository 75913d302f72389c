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
  private final Map<String, Integer> parameterPositions = new HashMap<>();

  int parameter(Node node, String suffix, List<Integer> shape) {
    Parameter parameter = new Parameter(node.owner() + "." + suffix, shape);
    node.require(parameter.size() > 0, "has an empty parameter");
    int position = parameterPositions.computeIfAbsent(parameter.name(), name -> parameters.size());
    if (position == parameters.size()) {
      parameters.add(parameter);
    }
    node.require(
        parameters.get(position).shape().equals(shape), "shares a parameter of another shape");
    return position;
  }

  int state(Node node, String suffix, int depth, int width) {
    states.add(new StateEntry(node.name() + "." + suffix, depth, width));
    return states.size() - 1;
  }

  /** The position of an earlier layer's state entry that is shaped like entry {@code like}. */
  int matchingState(Node node, String name, int like) {
    int position =
        states.indexOf(new StateEntry(name, states.get(like).depth(), states.get(like).width()));
    node.require(position >= 0, "starts from a state of another shape");
    return position;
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
