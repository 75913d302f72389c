package dflow;

import static dflow.internal.Arguments.given;

import dflow.Port.Items;
import dflow.internal.engine.Restraints;
import dflow.internal.file.ModelFile;
import dflow.internal.file.Storage;
import dflow.internal.graph.Grammar;
import dflow.internal.graph.Program;
import dflow.internal.graph.Shape;
import dflow.internal.stream.Insides;
import dflow.internal.stream.StateLayout;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.Serializable;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * A blueprint and its parameters. It is immutable and holds no native memory. It is serialized as
 * its file, and equals any model with the same {@link #digest}.
 */
public final class Model implements Serializable {
  private static final long serialVersionUID = 1L;

  static {
    Insides.register(model -> model.layout, Network::stepper);
  }

  private record Bytes(byte[] bytes) implements Serializable {
    private Object readResolve() {
      return load(new ByteArrayInputStream(bytes));
    }
  }

  final transient Program program;
  final transient List<FloatBuffer> parameters = new ArrayList<>();
  final transient StateLayout layout;
  final transient Feeder feeder;
  final transient Restraints restraints;

  private final transient ModelFile file;
  private final transient List<Port> inputs;
  private final transient List<Port> outputs;

  private Model(ModelFile file, Program program) {
    this.file = file;
    this.program = program;
    Map<String, ModelFile.Array> unused = new HashMap<>(file.arrays());
    for (Program.Parameter parameter : program.parameters()) {
      ModelFile.Array array = unused.remove(parameter.name());
      if (array == null || !array.shape().equals(parameter.shape())) {
        throw new FormatException(
            "It has no parameter '" + parameter.name() + "' of shape " + parameter.shape() + ".");
      }
      parameters.add(array.bytes().asFloatBuffer());
    }
    if (!unused.isEmpty()) {
      throw new FormatException("Its blueprint has no use for " + unused.keySet() + ".");
    }
    inputs =
        program.inputs().stream()
            .map(input -> port(input.name(), input.shape(), input.takesStrings()))
            .toList();
    outputs =
        program.outputs().stream()
            .map(output -> port(output.name(), output.shape(), false))
            .toList();
    layout = StateLayout.of(program, file.modelDigest());
    feeder = new Feeder(program, inputs);
    restraints = Restraints.of(file.schema(), program.parameters());
  }

  /**
   * Reads a file that Python's {@code save}, or {@link #save(Path)}, wrote.
   *
   * @throws FormatException if the file is damaged, newer than this library, or over 2 GB
   * @throws FileException if it cannot be read
   */
  public static Model load(Path path) {
    return Storage.read(
        path,
        stream -> {
          ModelFile.checkSize(Files.size(path));
          return read(stream);
        });
  }

  /** Reads a model file from a stream, such as a resource of a jar, and leaves the stream open. */
  public static Model load(InputStream stream) {
    return Storage.read("the model", stream, Model::read);
  }

  private static Model read(InputStream stream) throws IOException {
    ModelFile file = ModelFile.read(stream);
    if (file.isCheckpoint()) {
      throw new FormatException("It is a training checkpoint. Save checkpoint.model instead.");
    }
    Grammar.check(file.blueprint());
    return new Model(file, Program.parse(file.blueprint()));
  }

  /** Writes a file that Python and Java can load. An old file is replaced atomically. */
  public void save(Path path) {
    Storage.write(path, file::write);
  }

  /** Writes the model's file to a stream, and leaves the stream open. */
  public void save(OutputStream stream) {
    Storage.write("the model", stream, file::write);
  }

  /** The inputs. */
  public List<Port> inputs() {
    return inputs;
  }

  /** The outputs. A lone output is named after its layer. */
  public List<Port> outputs() {
    return outputs;
  }

  /** The names of the inputs. */
  public List<String> inputNames() {
    return Named.names(inputs);
  }

  /** The names of the outputs. */
  public List<String> outputNames() {
    return Named.names(outputs);
  }

  /**
   * The shape of the array in each row or step of an input: {@code [20, 4]}, say. A batch holds it
   * flat, in row-major order, so the port's width is 80. It is empty for ids and strings.
   */
  public List<Integer> inputShape(String input) {
    Shape shape = program.inputs().get(position("input", inputNames(), input)).shape();
    return shape.ids() ? List.of() : shape.dims();
  }

  /** The same for an output. */
  public List<Integer> outputShape(String output) {
    return output(output).shape().dims();
  }

  /** Whether an input takes NaN for a value that is missing. */
  public boolean admitsMissing(String input) {
    return program.inputs().get(position("input", inputNames(), input)).missing();
  }

  /** The name of each column of an output's last axis, or an empty list if it has no labels. */
  public List<String> labels(String output) {
    return output(output).labels();
  }

  /** The columns of the table that an input was fitted on, in order, or an empty list. */
  public List<String> inputColumns(String input) {
    position("input", inputNames(), input);
    return file.columns("inputs").getOrDefault(input, List.of());
  }

  /** The columns of the table that an output was fitted to, in order, or an empty list. */
  public List<String> targetColumns(String output) {
    return file.columns("targets").getOrDefault(output(output).name(), List.of());
  }

  private static int position(String kind, List<String> names, String name) {
    if (name == null || !names.contains(name)) {
      throw new ShapeException("There is no %s '%s'. The %ss are %s.", kind, name, kind, names);
    }
    return names.indexOf(name);
  }

  /** The SHA-256 of the blueprint and the parameters, in hexadecimal. Every state carries it. */
  public String digest() {
    return layout.digest();
  }

  /** The state before any step. It fits a batch of any size. */
  public State initialState() {
    return new State(new StateLayout(digest(), List.of()), 0, new float[0]);
  }

  /**
   * Another model's state as one of this model's, to go on from after retraining.
   *
   * @throws OtherModelException unless its entries have the names and sizes of this model's
   */
  public State adopt(State state) {
    return given("state", state).adoptedBy(this);
  }

  /**
   * Checks that this model can take its sequences a piece at a time.
   *
   * @throws DflowException that names the layer which needs the future, or the whole sequence
   */
  public void checkStreamable() {
    if (program.obstacle() != null) {
      throw new DflowException(
          "A stream feeds sequences a piece at a time, but " + program.obstacle());
    }
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Model model && digest().equals(model.digest());
  }

  @Override
  public int hashCode() {
    return digest().hashCode();
  }

  @Override
  public String toString() {
    long count = parameters.stream().mapToLong(FloatBuffer::limit).sum();
    return String.format(
        Locale.ROOT,
        "Model %.12s from %s to %s, with %,d parameters",
        digest(),
        inputNames(),
        outputNames(),
        count);
  }

  private Object writeReplace() {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    save(bytes);
    return new Bytes(bytes.toByteArray());
  }

  Program.Output output(String name) {
    return program.outputs().get(position("output", outputNames(), name));
  }

  /** The blueprint's JSON. */
  String blueprint() {
    return file.blueprint();
  }

  /** This blueprint with other values, in the order of the program's parameters. */
  Model with(List<FloatBuffer> values) {
    Map<String, FloatBuffer> byName = new HashMap<>();
    for (Program.Parameter parameter : program.parameters()) {
      byName.put(parameter.name(), values.get(byName.size()));
    }
    return new Model(file.retrained(byName), program);
  }

  private static Port port(String name, Shape shape, boolean strings) {
    Items items = strings ? Items.STRINGS : shape.ids() ? Items.IDS : Items.NUMBERS;
    return new Port(name, shape.sequence(), items, shape.width());
  }
}
