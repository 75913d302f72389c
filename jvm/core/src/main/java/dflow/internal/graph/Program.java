package dflow.internal.graph;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import dflow.FormatException;
import dflow.ShapeException;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Load;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** A blueprint, checked and lowered to operations. It holds no numbers and never changes. */
public final class Program {
  /**
   * An input node.
   *
   * @param vocabularies if it takes strings, its own and then those of its word features
   * @param missing whether it admits NaN
   */
  public record Input(
      String name, int slot, Shape shape, List<Vocabulary> vocabularies, boolean missing) {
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
      return !shape.ids() ? shape.width() : takesStrings() ? firstColumn(vocabularies.size()) : 1;
    }

    /** Where the ids of one of the vocabularies start. */
    int firstColumn(int vocabulary) {
      int column = 0;
      for (int earlier = 0; earlier < vocabulary; earlier++) {
        column += vocabularies.get(earlier).columns();
      }
      return column;
    }

    /** What a feed holds for some strings. */
    public int[] lookUp(String... words) {
      int[] ids = new int[Tensor.checkSize((long) words.length * columns())];
      int at = 0;
      for (String word : words) {
        for (Vocabulary vocabulary : vocabularies) {
          vocabulary.write(word, ids, at);
          at += vocabulary.columns();
        }
      }
      return ids;
    }
  }

  /**
   * A result.
   *
   * @param labels the name of each column, or an empty list
   * @param crf what it ends in, or null
   * @param horizon its length, if it is a sequence that is made anew for every event; or else -1
   */
  public record Output(
      String name, int slot, Shape shape, List<String> labels, Crf crf, int horizon) {
    /** The number of values that one event of a stream gives. */
    public int stepWidth() {
      return Tensor.checkSize((long) shape.width() * (horizon < 0 ? 1 : horizon));
    }

    int slot(Tracking.Reading reading) {
      return crf == null ? slot : crf.slot(reading);
    }
  }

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

  final Dataflow graph = new Dataflow(new Declarations());
  final Causality causality = new Causality();

  /** The slots whose NaN a where here may pass over, and those that a missing input's reaches. */
  private final BitSet beforeChoices;

  private final BitSet reachedByGaps;

  /** The state entries of decoders, which each event of a stream starts afresh. */
  private final BitSet ofHorizons = new BitSet();

  private final Declarations declarations = graph.declarations;
  private final List<Input> inputs = new ArrayList<>();
  private final List<Output> outputs = new ArrayList<>();

  /** By the slots that it leaves filled. */
  private final Map<List<Integer>, Schedule> schedules = new ConcurrentHashMap<>();

  private Program(JsonArray entries) {
    Map<String, Node> nodes = new HashMap<>();
    Map<String, Symbol> symbols = new HashMap<>();
    Node node = null;
    for (JsonElement json : entries) {
      node = Node.parse(json.getAsJsonObject());
      nodes.put(node.name(), node);
      List<Symbol> arguments = node.inputs().stream().map(symbols::get).toList();
      if (node.kind().equals("outputs")) {
        Kind.of(node).checkInputs(node, Lowering.shapes(arguments));
      } else {
        int firstState = states().size();
        Symbol symbol = lower(node, arguments);
        causality.add(node, Lowering.shapes(arguments), symbol.shape());
        ofHorizons.set(firstState, states().size(), causality.horizon(node.name()) >= 0);
        symbols.put(node.name(), symbol);
      }
    }
    node.require(!inputs.isEmpty(), "reads no input");
    boolean named = node.kind().equals("outputs");
    List<String> sources = named ? node.inputs() : List.of(node.name());
    List<String> names = named ? node.texts("names") : sources;
    for (int index = 0; index < sources.size(); index++) {
      Symbol symbol = graph.perRow(symbols.get(sources.get(index)));
      node.require(!symbol.shape().ids(), "gives ids, not numbers");
      List<String> labels = labels(nodes.get(sources.get(index)), nodes);
      Node last = skipping(Set.of("labels", "block"), nodes.get(sources.get(index)), nodes);
      outputs.add(
          new Output(
              names.get(index),
              symbol.slot(),
              symbol.shape(),
              labels,
              graph.crfs.get(last.name()),
              causality.horizon(last.name())));
    }
    schedule(Tracking.NOTHING);
    beforeChoices = graph.beforeChoices();
    BitSet gaps = new BitSet();
    for (Input input : inputs) {
      gaps.set(input.slot, input.missing);
    }
    reachedByGaps = graph.after(gaps, graph.choices);
  }

  /** Lowers a blueprint's JSON. One from a file must have passed {@link Grammar#check}. */
  public static Program parse(String blueprint) {
    try {
      return new Program(
          JsonParser.parseString(blueprint).getAsJsonObject().getAsJsonArray("nodes"));
    } catch (FormatException error) {
      throw error;
    } catch (RuntimeException error) {
      throw new FormatException("The blueprint is not valid: " + error.getMessage(), error);
    }
  }

  /** Why it cannot take its sequences in pieces, as the end of a sentence, or null if it can. */
  public String obstacle() {
    return causality.obstacle();
  }

  /** What one event of a stream starts from: the entries of a state, with null for a decoder's. */
  public <T> List<T> carried(List<T> state) {
    List<T> carried = new ArrayList<>(state);
    ofHorizons.stream().forEach(position -> carried.set(position, null));
    return carried;
  }

  /** Whether its operations depend on the data's values, so that it cannot be recorded. */
  public boolean varies() {
    return graph.varies;
  }

  /** The work that leads to what is wanted of the outputs. */
  Schedule schedule(Tracking tracking) {
    List<Integer> wanted = new ArrayList<>(outputs.size());
    for (Output output : outputs) {
      wanted.add(output.slot(tracking.reading().apply(wanted.size())));
    }
    return schedules.computeIfAbsent(
        wanted,
        slots -> {
          int[] results = slots.stream().mapToInt(Integer::intValue).toArray();
          return new Schedule(graph, graph.before(results), results, false);
        });
  }

  /** Whether it has a where. */
  public boolean chooses() {
    return !graph.choices.isEmpty();
  }

  /** Whether a slot's operation needs a {@linkplain Tape#guard guard}. */
  boolean guards(int slot, Tracking tracking) {
    return beforeChoices.get(slot) || tracking.lossChooses() && reachedByGaps.get(slot);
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

  List<float[]> constants() {
    return declarations.constants;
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

  private Symbol lower(Node node, List<Symbol> arguments) {
    graph.layer = node.name();
    if (Inputs.isInput(node)) {
      Input input = Inputs.declare(node, graph);
      inputs.add(input);
      return new Symbol(input.slot, input.shape);
    }
    return node.kind().equals("word_feature") || node.kind().equals("characters")
        ? Inputs.feature(node, inputs, arguments, graph)
        : Lowering.lower(node, arguments, graph);
  }

  /** The names of a node's columns, which last through an activation or a CRF. */
  private static List<String> labels(Node node, Map<String, Node> nodes) {
    Node source = skipping(Set.of("activation", "block", "crf"), node, nodes);
    return source.kind().equals("labels") ? source.texts("names") : List.of();
  }

  private static Node skipping(Set<String> kinds, Node node, Map<String, Node> nodes) {
    while (kinds.contains(node.kind())) {
      node = nodes.get(node.inputs().get(0));
    }
    return node;
  }
}
