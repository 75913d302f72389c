package dflow.internal.graph;

import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Value;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/** The four kinds of input, which bring a feed's data onto the device and pack it. */
final class Inputs {
  private Inputs() {}

  static Program.Input declare(Node node, int position) {
    boolean sequence = node.kind().equals("sequence") || node.kind().equals("tokens");
    boolean ids = node.kind().equals("tokens") || node.kind().equals("category");
    node.require(sequence || ids || node.kind().equals("vector"), "reads nothing");
    List<Vocabulary> vocabularies = new ArrayList<>();
    int width;
    if (ids && node.get("vocabulary").isJsonArray()) {
      vocabularies.add(Vocabulary.ofWords(node));
      width = vocabularies.get(0).width();
    } else {
      width = node.count(ids ? "vocabulary" : "width");
    }
    Shape shape = new Shape(sequence, ids, width, new BitSet());
    return new Program.Input(node.name(), position, shape, vocabularies);
  }

  static Layer lower(Program.Input input, int index) {
    Shape shape = input.shape();
    return new Layer(
        shape,
        (pass, arguments) -> {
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
              packing == null ? rows : Movement.permute(pass.tape(), rows, packing.fromRows()),
              packing);
        });
  }

  /** A word feature. The feed holds its ids beside those of its input. */
  static Layer feature(Node node, List<Program.Input> inputs, int source) {
    int index = inputs.stream().map(Program.Input::node).toList().indexOf(source);
    node.require(index >= 0 && inputs.get(index).takesStrings(), "needs an input of strings");
    Program.Input input = inputs.get(index);
    Vocabulary vocabulary = Vocabulary.ofFeature(node);
    int column = input.vocabularies().size();
    input.vocabularies().add(vocabulary);
    return new Layer(
        new Shape(input.shape().sequence(), true, vocabulary.width(), new BitSet()),
        (pass, arguments) -> ids(pass, input, index, column, arguments.get(0).packing()));
  }

  private static Signal ids(
      Pass pass, Program.Input input, int index, int column, Packing packing) {
    Feed.Input data = pass.feed().inputs().get(index);
    int start = pass.shard().start(data);
    int width = column == 0 ? input.shape().width() : input.vocabularies().get(column).width();
    int[] order = packing == null ? null : packing.fromRows().index();
    int[] ids = new int[packing == null ? pass.rows() : packing.tokens()];
    for (int token = 0; token < ids.length; token++) {
      int step = start + (order == null ? token : order[token]);
      ids[token] = input.checkId(data.ids().get(step * input.columns() + column), width);
    }
    pass.ids().add(new Pass.Ids(index, column, width, ids));
    return new Signal(null, ids, packing);
  }
}
