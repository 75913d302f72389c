package dflow.internal.graph;

import dflow.ShapeException;
import dflow.internal.tape.Movement;
import dflow.internal.tape.Packing;
import dflow.internal.tape.Value;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The four kinds of input, which bring a feed's data onto the device and pack it. */
final class Inputs {
  private Inputs() {}

  static Program.Input declare(Node node, int position) {
    boolean sequence = node.kind().equals("sequence") || node.kind().equals("tokens");
    boolean ids = node.kind().equals("tokens") || node.kind().equals("category");
    node.require(sequence || ids || node.kind().equals("vector"), "reads nothing");
    Map<String, Integer> vocabulary = null;
    int width;
    if (ids && node.get("vocabulary").isJsonArray()) {
      List<String> words = node.texts("vocabulary");
      vocabulary = new HashMap<>();
      for (int index = 0; index < words.size(); index++) {
        vocabulary.put(words.get(index), index + 1);
      }
      width = words.size() + 1;
    } else {
      width = node.count(ids ? "vocabulary" : "width");
    }
    Shape shape = new Shape(sequence, ids, width, new BitSet());
    return new Program.Input(node.name(), position, shape, vocabulary);
  }

  static Layer lower(Program.Input input, int index) {
    Shape shape = input.shape();
    return new Layer(
        shape,
        (pass, arguments) -> {
          Feed.Input data = pass.feed().inputs().get(index);
          Packing packing = shape.sequence() ? new Packing(pass.share().lengths(data)) : null;
          int start = pass.share().start(data);
          int count = packing == null ? pass.rows() : packing.tokens();
          if (shape.ids()) {
            return new Signal(null, ids(input, data.ids().slice(start, count), packing), packing);
          }
          FloatBuffer numbers = data.numbers().slice(start * shape.width(), count * shape.width());
          Value rows = pass.uploadInput(index, numbers, count, shape.width());
          return Signal.numbers(
              packing == null ? rows : Movement.permute(pass.tape(), rows, packing.fromRows()),
              packing);
        });
  }

  private static int[] ids(Program.Input input, IntBuffer source, Packing packing) {
    int[] order = packing == null ? null : packing.fromRows().index();
    int[] ids = new int[source.limit()];
    for (int token = 0; token < ids.length; token++) {
      ids[token] = source.get(order == null ? token : order[token]);
      if (ids[token] < 0 || ids[token] >= input.shape().width()) {
        throw new ShapeException(
            "Input '%s' expects ids from 0 to %d, got %d.",
            input.name(), input.shape().width() - 1, ids[token]);
      }
    }
    return ids;
  }
}
