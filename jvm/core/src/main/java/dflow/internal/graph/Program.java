package dflow.internal.graph;

import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import dflow.FormatException;
import dflow.ShapeException;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Load;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A blueprint, checked and lowered to operations. It holds no numbers and never changes. */
public final class Program {
  /**
   * An input node.
   *
   * @param vocabularies if it takes strings, its own and then those of its word features
   */
  public record Input(String name, int node, Shape shape, List<Vocabulary> vocabularies) {
    /** Whether callers give strings, which become ids before they reach a feed. */
    public boolean takesStrings() {
      return !vocabularies.isEmpty();
    }

    /** The id, if it is from 0 up to the limit. */
    public int checkId(int id, int limit) {
      if (id < 0 || id >= limit) {
        throw new ShapeException(
            "Input '%s' expects ids from 0 to %d, got %d.", name, limit - 1, id);
      }
      return id;
    }

    /** How many numbers or ids a feed holds for each step. */
    public int columns() {
      return shape.ids() ? Math.max(1, vocabularies.size()) : shape.width();
    }
  }

  /**
   * A result.
   *
   * @param labels the name of each column, or an empty list
   */
  public record Output(String name, int node, Shape shape, List<String> labels) {}

  /** A parameter. The engine sees it as a matrix: one row, or one for each first index. */
  public record Parameter(String name, List<Integer> shape) {
    /** The number of values. */
    public int size() {
      long size = 1;
      for (int extent : shape) {
        size = Tensor.checkSize(size * extent);
      }
      return (int) size;
    }

    /** The number of rows of the matrix. */
    public int rows() {
      return shape.size() == 1 ? 1 : shape.get(0);
    }

    /** The number of columns of the matrix. */
    public int width() {
      return size() / rows();
    }
  }

  /** An entry of the state, of shape {@code [depth, batch, width]}. */
  public record StateEntry(String name, int depth, int width) {}

  /** A cell, and the positions of its parameters. */
  record BoundCell(Cell cell, List<Integer> parameters) {}

  /** A lowered node, and the positions of the nodes that it reads. */
  record Instruction(Node node, Layer layer, List<Integer> arguments) {}

  final List<Instruction> instructions = new ArrayList<>();
  private final List<Input> inputs = new ArrayList<>();
  private final List<Output> outputs = new ArrayList<>();
  private final Declarations declarations = new Declarations();

  private Program() {}

  /** Lowers a blueprint's JSON, whose nodes each come after those that they read. */
  public static Program parse(String blueprint) {
    Program program = new Program();
    Map<String, Integer> positions = new HashMap<>();
    try {
      Node last = null;
      for (JsonElement json :
          JsonParser.parseString(blueprint).getAsJsonObject().getAsJsonArray("nodes")) {
        last = Node.parse(json.getAsJsonObject());
        program.add(last, positions);
      }
      if (program.outputs.isEmpty()) {
        program.addOutput(last, last.name(), positions.get(last.name()));
      }
    } catch (FormatException error) {
      throw error;
    } catch (RuntimeException error) {
      throw new FormatException("The blueprint is not valid: " + error.getMessage(), error);
    }
    return program;
  }

  /** The inputs, in the blueprint's order. */
  public List<Input> inputs() {
    return inputs;
  }

  /** The outputs, in the blueprint's order. */
  public List<Output> outputs() {
    return outputs;
  }

  /** The parameters, each once however many layers share it. */
  public List<Parameter> parameters() {
    return declarations.parameters;
  }

  /** The entries of the state. */
  public List<StateEntry> states() {
    return declarations.states;
  }

  /** Every layer and direction of every recurrent stack. */
  List<BoundCell> cells() {
    return declarations.cells;
  }

  List<Product> products() {
    return declarations.products;
  }

  /** The size of a call on this feed. */
  public Load load(Feed feed, Tracking tracking) {
    long tokens = 0;
    for (int row = 0; row < feed.rows(); row++) {
      tokens += feed.steps(row);
    }
    return load(feed.rows(), tokens, tracking);
  }

  /** The size of a call on so many rows, with so many steps in all. */
  public Load load(int rows, long tokens, Tracking tracking) {
    long weights = 0;
    long widest = 0;
    for (Product product : products()) {
      long size = (long) product.outputs() * parameters().get(product.weight()).width();
      weights += size;
      widest = Math.max(widest, size);
    }
    long gradients = 0;
    for (int position = 0; position < parameters().size(); position++) {
      gradients += tracking.parameter().test(position) ? parameters().get(position).size() : 0;
    }
    return new Load(rows, tokens, weights, widest, gradients, declarations.twoWay);
  }

  private void add(Node node, Map<String, Integer> positions) {
    node.require(positions.keySet().containsAll(node.inputs()), "reads a layer that is not there");
    List<Integer> arguments = node.inputs().stream().map(positions::get).toList();
    if (node.kind().equals("outputs")) {
      List<String> names = node.texts("names");
      for (int index = 0; index < names.size(); index++) {
        addOutput(node, names.get(index), arguments.get(index));
      }
      return;
    }
    int position = instructions.size();
    node.require(positions.put(node.name(), position) == null, "appears twice");
    Layer layer;
    if (arguments.isEmpty()) {
      Input input = Inputs.declare(node, position);
      layer = Inputs.lower(input, inputs.size());
      inputs.add(input);
    } else if (node.kind().equals("word_feature")) {
      node.require(arguments.size() == 1, "needs one input");
      layer = Inputs.feature(node, inputs, arguments.get(0));
    } else {
      List<Shape> shapes = arguments.stream().map(this::shapeAt).toList();
      layer = Layer.chain(Lowering.lower(node, shapes, declarations));
    }
    instructions.add(new Instruction(node, layer, arguments));
  }

  private void addOutput(Node parent, String name, int position) {
    Instruction source = instructions.get(position);
    while (source.node.kind().equals("activation")) {
      source = instructions.get(source.arguments.get(0));
    }
    Node node = source.node;
    parent.require(!shapeAt(position).ids(), "gives ids, not numbers");
    List<String> labels = node.kind().equals("labels") ? node.texts("names") : List.of();
    outputs.add(new Output(name, position, shapeAt(position), labels));
  }

  private Shape shapeAt(int position) {
    return instructions.get(position).layer.shape();
  }
}
