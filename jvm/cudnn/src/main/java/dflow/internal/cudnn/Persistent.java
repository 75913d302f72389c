package dflow.internal.cudnn;

import static dflow.internal.backend.Cell.HIDDEN_BIAS;
import static dflow.internal.backend.Cell.HIDDEN_WEIGHT;
import static dflow.internal.backend.Cell.INPUT_BIAS;
import static dflow.internal.backend.Cell.INPUT_WEIGHT;

import dflow.internal.backend.Arena;
import dflow.internal.backend.Cell;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Sweep.Run;
import dflow.internal.backend.Sweep.Side;
import dflow.internal.backend.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * Runs a sweep of small LSTMs or GRUs on the kernels of persistent.cu, which take all of a layer's
 * steps in one launch. The products over all tokens are cuBLAS's. Parameters are read where they
 * lie.
 */
final class Persistent {
  /** The widest cell whose recurrent weights one block can keep. */
  private static final int WIDEST = 128;

  private static final int NARROWEST = 16;

  /** With more rows, a block takes several in turn, and reads its weights once for them all. */
  private static final int MOST_ROWS = 512;

  /** The size of Layer in persistent.cu. */
  private static final int LAYER_BYTES = 96;

  private static final int PARAMETERS = 4;
  private static final String SOURCE = Compiler.file("persistent.cu");

  /** {@code arguments} is the kernels' Layer. {@code previous} is the state before each token. */
  private record Layer(ByteBuffer arguments, Tensor input, Tensor previous) {}

  record Trace(Sweep sweep, List<Layer> layers) implements Sweep.Trace {}

  private record Variant(String pass, int gates, int width) {}

  private final CudaKernels kernels;
  private final Library library;
  private final Launcher launcher;
  private final Transfers transfers;
  private final Map<Variant, Library.Kernel> variants = new HashMap<>();

  Persistent(CudaKernels kernels, Library library, Launcher launcher, Transfers transfers) {
    this.kernels = kernels;
    this.library = library;
    this.launcher = launcher;
    this.transfers = transfers;
  }

  /** Whether the kernels have a cell, and its gates in both directions would fit in a tensor. */
  static boolean takes(Cell cell, List<Run> runs) {
    boolean plainLstm = cell.kind() == Cell.Kind.LSTM && !cell.peephole() && cell.projection() == 0;
    long tokens = 0;
    for (Run run : runs) {
      tokens += (long) run.steps() * run.rows();
    }
    return (plainLstm || cell.kind() == Cell.Kind.GRU_AFTER)
        && cell.width() <= WIDEST
        && tokens > 0
        && 2 * tokens * 4 * cell.width() <= Tensor.MAX_SIZE;
  }

  Trace forward(Sweep sweep, Arena arena) {
    Cell cell = sweep.weights().cell();
    int directions = sweep.directions();
    int depth = sweep.cells().size() / directions;
    Tensor input = sweep.in().sequence();
    long tokens = (long) directions * input.rows();
    Tensor lengths = lengths(sweep, arena);
    Tensor products = arena.allocate(tokens, cell.gates() * cell.width());
    List<Layer> layers = new ArrayList<>();
    for (int number = 0; number < depth; number++) {
      for (int side = 0; side < directions; side++) {
        Tensor weights = parameter(sweep, number * directions + side, INPUT_WEIGHT);
        kernels.matmul(input, false, weights, true, part(products, side, directions));
      }
      Layer layer = describe(sweep, number, input, lengths, arena);
      Tensor output = sweep.out().sequence();
      input = number == depth - 1 ? output : arena.like(output);
      launch(
          "forward",
          sweep,
          layer.arguments,
          products,
          part(sweep.in().hidden(), number, depth),
          part(sweep.in().memory(), number, depth),
          input,
          part(sweep.out().hidden(), number, depth),
          part(sweep.out().memory(), number, depth));
      layers.add(layer);
    }
    return new Trace(sweep, layers);
  }

  void backward(Trace trace, Side gradient, Arena arena, Side result, List<Tensor> parameters) {
    Sweep sweep = trace.sweep;
    Cell cell = sweep.weights().cell();
    int directions = sweep.directions();
    int depth = trace.layers.size();
    Tensor above = gradient.sequence();
    Tensor inputSlopes =
        arena.allocate((long) directions * above.rows(), cell.gates() * cell.width());
    Tensor hiddenSlopes = cell.hasMemory() ? inputSlopes : arena.like(inputSlopes);
    for (int first = 0; first < parameters.size(); first += PARAMETERS) {
      kernels.clear(parameters.get(first + INPUT_BIAS));
      kernels.clear(parameters.get(first + HIDDEN_BIAS));
    }
    for (int number = depth - 1; number >= 0; number--) {
      Layer layer = trace.layers.get(number);
      launch(
          "backward",
          sweep,
          layer.arguments,
          above,
          part(gradient.hidden(), number, depth),
          part(gradient.memory(), number, depth),
          inputSlopes,
          hiddenSlopes,
          part(result.hidden(), number, depth),
          part(result.memory(), number, depth));
      above = number == 0 ? result.sequence() : arena.like(layer.input);
      for (int side = 0; side < directions; side++) {
        int position = number * directions + side;
        List<Tensor> found = parameters.subList(position * PARAMETERS, parameters.size());
        Tensor ofInput = part(inputSlopes, side, directions);
        Tensor ofHidden = part(hiddenSlopes, side, directions);
        Tensor weights = parameter(sweep, position, INPUT_WEIGHT);
        kernels.multiply(ofInput, false, weights, false, side > 0, above);
        kernels.matmul(ofInput, true, layer.input, false, found.get(INPUT_WEIGHT));
        Tensor previous = part(layer.previous, side, directions);
        kernels.matmul(ofHidden, true, previous, false, found.get(HIDDEN_WEIGHT));
        kernels.accumulate(ofInput, found.get(INPUT_BIAS));
        if (!cell.hasMemory()) {
          kernels.accumulate(ofHidden, found.get(HIDDEN_BIAS));
        }
      }
    }
    // An LSTM's two biases have one gradient.
    for (int first = 0; cell.hasMemory() && first < parameters.size(); first += PARAMETERS) {
      kernels.copy(parameters.get(first + INPUT_BIAS), parameters.get(first + HIDDEN_BIAS));
    }
  }

  /** Each row's length, and then each step's first token, as ints on the device. */
  private Tensor lengths(Sweep sweep, Arena arena) {
    int size = rows(sweep);
    for (Run run : sweep.runs()) {
      size += run.steps();
    }
    int[] table = new int[size];
    int next = rows(sweep);
    for (Run run : sweep.runs()) {
      for (int row = 0; row < run.rows(); row++) {
        table[row] += run.steps();
      }
      for (int step = 0; step < run.steps(); step++) {
        table[next++] = run.start() + step * run.rows();
      }
    }
    Tensor result = arena.allocate(size, 1);
    transfers.upload(table, result.address());
    return result;
  }

  private static Layer describe(
      Sweep sweep, int number, Tensor input, Tensor lengths, Arena arena) {
    Cell cell = sweep.weights().cell();
    int directions = sweep.directions();
    ByteBuffer fields = ByteBuffer.allocate(LAYER_BYTES).order(ByteOrder.nativeOrder());
    fields.putInt(rows(sweep)).putInt(input.rows()).putInt(cell.width()).putInt(directions);
    fields.putLong(lengths.address());
    for (int which : new int[] {HIDDEN_WEIGHT, INPUT_BIAS, HIDDEN_BIAS}) {
      fields.putLong(parameter(sweep, number * directions, which).address());
      fields.putLong(parameter(sweep, (number + 1) * directions - 1, which).address());
    }
    if (sweep.purpose() == Sweep.Purpose.INFERENCE) {
      return new Layer(fields, input, null);
    }
    long tokens = (long) directions * input.rows();
    Tensor previous = arena.allocate(tokens, cell.width());
    fields.putLong(arena.allocate(tokens, 4 * cell.width()).address()).putLong(previous.address());
    fields.putLong(cell.hasMemory() ? arena.like(previous).address() : 0);
    return new Layer(fields, input, previous);
  }

  private void launch(String pass, Sweep sweep, Object... arguments) {
    Cell cell = sweep.weights().cell();
    int width = Math.max(NARROWEST, Integer.highestOneBit(2 * cell.width() - 1));
    Library.Kernel kernel =
        variants.computeIfAbsent(new Variant(pass, cell.gates(), width), this::compile);
    int blocks = sweep.directions() * Math.min(rows(sweep), MOST_ROWS);
    launcher.run(
        cell.hasMemory() ? "lstm" : "gru_after",
        "persistent",
        () -> launcher.queue(kernel, blocks, 4 * width, arguments));
  }

  private Library.Kernel compile(Variant variant) {
    String macro = variant.pass.toUpperCase(Locale.ROOT);
    return library.kernel(
        variant.pass + "_" + variant.gates + "_" + variant.width,
        SOURCE + macro + "(" + variant.gates + ", " + variant.width + ")\n");
  }

  private static int rows(Sweep sweep) {
    return sweep.in().hidden().rows() / sweep.cells().size();
  }

  private static Tensor parameter(Sweep sweep, int cell, int which) {
    return ((CudnnCell) sweep.cells().get(cell)).parameters().get(which);
  }

  /** One of some equal ranges of rows, or null for null. */
  private static Tensor part(Tensor whole, int number, int parts) {
    return whole == null ? null : whole.slice(whole.rows() / parts * number, whole.rows() / parts);
  }
}
