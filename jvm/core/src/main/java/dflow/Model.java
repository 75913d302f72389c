package dflow;

import dflow.internal.file.ModelFile;
import dflow.internal.graph.Program;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A blueprint and its parameters. It is immutable and holds no native memory. */
public final class Model {
  private static final long MAX_FILE_BYTES = 2_000_000_000L;

  final Program program;
  final List<FloatBuffer> parameters = new ArrayList<>();

  private Model(ModelFile file) {
    if (file.metadata().containsKey("dflow.checkpoint")) {
      throw new FormatException("It is a training checkpoint. Save checkpoint.model instead.");
    }
    program = Program.parse(file.metadata().get("dflow.blueprint"));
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
  }

  /**
   * Reads a file that Python's {@code save} wrote.
   *
   * @throws FormatException if the file is damaged, newer than this library, or over 2 GB
   * @throws DflowException if it cannot be read
   */
  public static Model load(Path path) {
    try {
      if (Files.size(path) > MAX_FILE_BYTES) {
        throw new FormatException("It is over the limit of 2 GB.");
      }
      return new Model(ModelFile.parse(Files.readAllBytes(path)));
    } catch (FormatException error) {
      throw new FormatException("Cannot load " + path + ". " + error.getMessage(), error);
    } catch (IOException error) {
      throw new DflowException("Cannot read " + path + ": " + error, error);
    }
  }

  /** The names of the inputs. */
  public List<String> inputNames() {
    return program.inputs().stream().map(Program.Input::name).toList();
  }

  /** The names of the outputs. A lone output is named after its layer. */
  public List<String> outputNames() {
    return program.outputs().stream().map(Program.Output::name).toList();
  }

  /** The name of each column of an output, or an empty list if it has no labels. */
  public List<String> labels(String output) {
    int position = outputNames().indexOf(output);
    if (position < 0) {
      throw new ShapeException(
          "There is no output '%s'. The outputs are %s.", output, outputNames());
    }
    return program.outputs().get(position).labels();
  }
}
