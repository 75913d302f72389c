package dflow.internal.ops;

import dflow.internal.bridge.Frame;
import dflow.internal.engine.Device;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * What Python calls. In a frame, an <i>operand</i> is its shape, then its values. An operation
 * reads its operands again when it runs, so Python keeps them alive until then.
 */
public final class Calls {
  private Calls() {}

  /** The shapes of an operation's results, unless one is too large. */
  public static int[][] shapes(Operation operation) {
    operation.shapes().forEach(Operand::size);
    return arrays(operation.shapes());
  }

  /** Frame: zeros for each result. */
  public static void run(long address, int count, Operation operation) {
    operation.run(new Frame(address, count).floats(count));
  }

  /** Refuses a type that results cannot take. */
  public static void requireFloating(String subject, String type) {
    Checks.floating(subject, type);
  }

  /** Frame: six operands. */
  public static Operation gruCell(long address, int count, Device device) {
    return GruStep.forward(device, operands(new Frame(address, count), 6));
  }

  /** Frame: six operands, then the gradients of the four outputs. */
  public static Operation gruCellBackprop(long address, int count, Device device) {
    Frame frame = new Frame(address, count);
    return GruStep.backward(device, operands(frame, 6), operands(frame, 4));
  }

  /** Frame: the shape of each input. */
  public static int[][] gruCellShapes(long address, int count) {
    Frame frame = new Frame(address, count);
    List<List<Integer>> shapes = new ArrayList<>();
    while (shapes.size() < count) {
      shapes.add(shape(frame));
    }
    return arrays(GruSignature.shapes(shapes));
  }

  /** The types of the outputs. */
  public static List<String> gruCellTypes(String[] types) {
    return GruSignature.types(Arrays.asList(types));
  }

  /** The cell's name in each library, as pairs. */
  public static String[][] gruCellNames() {
    return GruSignature.NAMES.entrySet().stream()
        .map(entry -> new String[] {entry.getKey(), entry.getValue()})
        .toArray(String[][]::new);
  }

  /** Checked options. */
  public static CudnnOptions cudnnOptions(
      String rnnMode,
      String inputMode,
      String direction,
      double dropout,
      int seed,
      int seed2,
      int numProj,
      boolean timeMajor) {
    return new CudnnOptions(
        rnnMode, inputMode, direction, (float) dropout, seed, seed2, numProj, timeMajor);
  }

  /** A checked network. */
  public static CudnnStack cudnnStack(CudnnOptions options, int layers, int units, int inputSize) {
    return new CudnnStack(options, layers, units, inputSize);
  }

  /** Frame: four operands, the lengths. */
  public static CudnnForward cudnnRnn(
      long address, int count, Device device, CudnnOptions options, boolean training) {
    Frame frame = new Frame(address, count);
    CudnnInputs inputs = new CudnnInputs(options, operands(frame, 4), frame.ints());
    return new CudnnForward(device, inputs, training);
  }

  /** Frame: ten operands, the lengths. */
  public static Operation cudnnRnnBackprop(
      long address, int count, CudnnOptions options, Reserve reserve) {
    Frame frame = new Frame(address, count);
    return new CudnnBackward(options, operands(frame, 10), frame.ints(), reserve);
  }

  /** Frame: one operand. */
  public static Operation paramsToCanonical(long address, int count, CudnnStack stack) {
    return Canonical.fromParams(stack, operands(new Frame(address, count), 1).get(0));
  }

  /** Frame: the weights, then the biases. */
  public static Operation canonicalToParams(
      long address, int count, CudnnStack stack, int weights) {
    Frame frame = new Frame(address, count);
    return Canonical.toParams(
        stack, operands(frame, weights), operands(frame, count / 2 - weights));
  }

  private static List<Operand> operands(Frame frame, int count) {
    List<Operand> operands = new ArrayList<>();
    while (operands.size() < count) {
      List<Integer> shape = shape(frame);
      FloatBuffer values = frame.floats();
      operands.add(values == null ? null : new Operand(shape, values));
    }
    return operands;
  }

  private static List<Integer> shape(Frame frame) {
    return Arrays.stream(frame.ints()).boxed().toList();
  }

  private static int[][] arrays(List<List<Integer>> shapes) {
    return shapes.stream()
        .map(shape -> shape.stream().mapToInt(Integer::intValue).toArray())
        .toArray(int[][]::new);
  }
}
