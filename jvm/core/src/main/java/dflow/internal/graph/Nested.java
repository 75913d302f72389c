package dflow.internal.graph;

import com.google.gson.JsonElement;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Lowers the blueprint that a scan or a within holds as its option "step". */
final class Nested {
  private Nested() {}

  /**
   * The symbols of its outputs, which must have these names.
   *
   * @param suffix that of one direction
   * @param arguments what stands for each of its inputs
   */
  static List<Symbol> lower(
      Node outer,
      String suffix,
      Map<String, Symbol> arguments,
      List<String> names,
      Dataflow graph) {
    Map<String, Symbol> symbols = new HashMap<>();
    List<Symbol> results = List.of();
    for (JsonElement json : outer.get("step").getAsJsonObject().getAsJsonArray("nodes")) {
      Node own = Node.parse(json.getAsJsonObject());
      Node node = own.within(outer, suffix);
      List<Symbol> inputs = node.inputs().stream().map(symbols::get).toList();
      if (node.kind().equals("outputs")) {
        Kind.of(node).checkInputs(node, Lowering.shapes(inputs));
        results = node.texts("names").equals(names) ? inputs : results;
      } else if (Inputs.isInput(node)) {
        Symbol argument = arguments.get(own.name());
        outer.require(
            argument != null && fits(argument.shape(), Inputs.shape(node)),
            "has a step that expects other inputs");
        symbols.put(node.name(), argument);
      } else {
        symbols.put(node.name(), Lowering.lower(node, inputs, graph));
      }
    }
    outer.require(!results.isEmpty(), "has a step with other results than its state");
    return results;
  }

  private static boolean fits(Shape given, Shape declared) {
    return given.sequence() == declared.sequence()
        && given.ids() == declared.ids()
        && given.dims().equals(declared.dims());
  }
}
