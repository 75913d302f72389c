package dflow.internal.graph;

import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/** The four kinds of input, which bring a feed's data onto the device and pack it. */
final class Inputs {
  private Inputs() {}

  static boolean isInput(Node node) {
    return Set.of("sequence", "vector", "tokens", "category").contains(node.kind());
  }

  static Shape shape(Node node) {
    node.require(node.inputs().isEmpty(), "has the wrong number of inputs");
    return Kind.of(node).shape(node, List.of(), null);
  }

  static Program.Input declare(Node node, Dataflow graph) {
    Symbol symbol = graph.source(shape(node));
    List<Vocabulary> vocabularies = new ArrayList<>();
    if (symbol.shape().ids() && node.get("vocabulary").isJsonArray()) {
      vocabularies.add(Vocabulary.ofWords(node));
    }
    boolean missing = node.has("missing") && node.flag("missing");
    return new Program.Input(node.name(), symbol.slot(), symbol.shape(), vocabularies, missing);
  }

  static Signal load(Pass pass, Program.Input input, int index) {
    Shape shape = input.shape();
    Feed.Input data = pass.feed().inputs().get(index);
    Packing packing = shape.sequence() ? new Packing(pass.shard().lengths(data)) : null;
    if (shape.ids()) {
      return ids(pass, input, index, 0, packing);
    }
    int steps = data.paddedTo();
    if (steps > 0) {
      Value padded = pass.loadInput(index, pass.rows() * steps, shape.width());
      int[] real = packing.map((row, step) -> row * steps + step);
      return Signal.numbers(Movement.gather(pass.tape(), padded, real), packing);
    }
    int count = packing == null ? pass.rows() : packing.tokens();
    Value rows = pass.loadInput(index, count, shape.width());
    return Signal.numbers(
        packing == null ? rows : Movement.permute(pass.tape(), rows, packing.fromRows()), packing);
  }

  /** A word feature, or a word's characters. The feed holds its ids beside those of its input. */
  static Symbol feature(
      Node node, List<Program.Input> inputs, List<Symbol> sources, Dataflow graph) {
    List<Shape> shapes = Lowering.shapes(sources);
    Kind.of(node).checkInputs(node, shapes);
    int index = inputs.stream().map(Program.Input::slot).toList().indexOf(sources.get(0).slot());
    node.require(index >= 0 && inputs.get(index).takesStrings(), "needs an input of strings");
    Program.Input input = inputs.get(index);
    int vocabulary = input.vocabularies().size();
    input.vocabularies().add(Vocabulary.ofFeature(node));
    return graph.add(
        Kind.of(node).shape(node, shapes, null),
        (pass, arguments) -> ids(pass, input, index, vocabulary, arguments.get(0).packing()),
        sources.get(0));
  }

  private static Signal ids(
      Pass pass, Program.Input input, int index, int vocabulary, Packing packing) {
    Feed.Input data = pass.feed().inputs().get(index);
    int start = pass.shard().start(data);
    Vocabulary own = vocabulary == 0 ? null : input.vocabularies().get(vocabulary);
    int width = own == null ? input.shape().width() : own.width();
    int each = own == null ? 1 : own.columns();
    boolean padded = own != null && own.spells();
    int column = input.firstColumn(vocabulary);
    int columns = input.columns();
    int[] order = packing == null ? null : packing.fromRows().index();
    int count = packing == null ? pass.rows() : packing.tokens();
    int[] ids = new int[count * each];
    for (int token = 0; token < count; token++) {
      int first = (start + (order == null ? token : order[token])) * columns + column;
      for (int place = 0; place < each; place++) {
        int id = data.ids().get(first + place);
        ids[token * each + place] = padded && id == -1 ? id : input.checkId(id, width);
      }
    }
    pass.ids().add(new Pass.Ids(index, column, width, ids));
    return Signal.ids(ids, packing);
  }
}
