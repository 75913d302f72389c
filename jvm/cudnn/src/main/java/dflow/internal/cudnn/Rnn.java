package dflow.internal.cudnn;

import static dflow.internal.cudnn.Stream.at;

import dflow.internal.backend.Cell;
import dflow.internal.backend.Precision;
import dflow.internal.backend.Sweep;
import dflow.internal.backend.Sweep.Side;
import java.util.Arrays;
import java.util.function.ToIntFunction;
import org.bytedeco.cuda.cudnn.cudnnContext;
import org.bytedeco.cuda.cudnn.cudnnDropoutStruct;
import org.bytedeco.cuda.cudnn.cudnnRNNDataStruct;
import org.bytedeco.cuda.cudnn.cudnnRNNStruct;
import org.bytedeco.cuda.cudnn.cudnnTensorStruct;
import org.bytedeco.cuda.global.cudnn;
import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.SizeTPointer;

/** cuDNN's RNN calls, with one handle and one set of descriptors that is set for each sweep. */
final class Rnn {
  /** As in PyTorch, cuDNN takes the lengths from the descriptors and not from the device. */
  private static final IntPointer NO_LENGTHS = null;

  private static final int MOST_DIMENSIONS = 8;

  /** Some floats in a weight space. A part that does not exist has none. */
  record Part(long address, int size) {}

  /** One gate's weights, for the input or for the state. */
  record Linear(Part matrix, Part bias) {}

  /** Memory on the device. */
  record Buffer(long address, long bytes) {}

  /** The bytes that a sweep needs while it runs, and until its backward pass. */
  record Needs(long work, long reserve) {}

  private final cudnnContext handle = new cudnnContext();
  private final cudnnDropoutStruct noDropout = new cudnnDropoutStruct();
  private final cudnnRNNStruct network = new cudnnRNNStruct();
  private final cudnnRNNDataStruct input;
  private final cudnnRNNDataStruct output;
  private final cudnnTensorStruct hidden;
  private final cudnnTensorStruct memory;
  private final cudnnTensorStruct matrix;
  private final cudnnTensorStruct bias;
  private final int math;
  private int mode;
  private Algorithm algorithm;

  Rnn(Stream stream, Precision precision, Handles owner) {
    // The default would allow TF32. With float32 data, TF32 is also the nearest to bfloat16.
    math = precision == Precision.FLOAT32 ? cudnn.CUDNN_FMA_MATH : cudnn.CUDNN_TENSOR_OP_MATH;
    Status.cudnn(cudnn.cudnnCreate(handle), "cudnnCreate");
    owner.own(() -> Status.cudnn(cudnn.cudnnDestroy(handle), "cudnnDestroy"));
    Status.cudnn(cudnn.cudnnSetStream(handle, stream.handle), "cudnnSetStream");
    create(
        noDropout,
        cudnn::cudnnCreateDropoutDescriptor,
        cudnn::cudnnDestroyDropoutDescriptor,
        owner);
    Status.cudnn(
        cudnn.cudnnSetDropoutDescriptor(noDropout, handle, 0f, null, 0, 0),
        "cudnnSetDropoutDescriptor");
    create(network, cudnn::cudnnCreateRNNDescriptor, cudnn::cudnnDestroyRNNDescriptor, owner);
    input = sequences(owner);
    output = sequences(owner);
    hidden = tensor(owner);
    memory = tensor(owner);
    matrix = tensor(owner);
    bias = tensor(owner);
  }

  /** Whether cuDNN has a cell. It takes a projection to the same width for none. */
  static boolean has(Cell cell) {
    return switch (cell.kind()) {
      case LSTM -> !cell.peephole() && cell.projection() < cell.width();
      case GRU_AFTER, TANH -> true;
      case RELU -> cell.alpha() == 0;
      case GRU_BEFORE, SIGMOID -> false;
    };
  }

  /** Sets the descriptors to a sweep over sequences of these lengths: descending, and none 0. */
  void describe(Sweep sweep, int[] lengths, Algorithm chosen) {
    algorithm = chosen;
    Cell cell = sweep.weights().cell();
    int depth = sweep.cells().size();
    mode =
        sweep.purpose() == Sweep.Purpose.INFERENCE
            ? cudnn.CUDNN_FWD_MODE_INFERENCE
            : cudnn.CUDNN_FWD_MODE_TRAINING;
    Status.cudnn(
        cudnn.cudnnSetRNNDescriptor_v8(
            network,
            algorithm.number,
            switch (cell.kind()) {
              case LSTM -> cudnn.CUDNN_LSTM;
              case GRU_AFTER -> cudnn.CUDNN_GRU;
              case TANH -> cudnn.CUDNN_RNN_TANH;
              case RELU -> cudnn.CUDNN_RNN_RELU;
              case GRU_BEFORE, SIGMOID -> throw new IllegalArgumentException("cuDNN lacks " + cell);
            },
            cudnn.CUDNN_RNN_DOUBLE_BIAS,
            sweep.directions() == 2 ? cudnn.CUDNN_BIDIRECTIONAL : cudnn.CUDNN_UNIDIRECTIONAL,
            cudnn.CUDNN_LINEAR_INPUT,
            cudnn.CUDNN_DATA_FLOAT,
            cudnn.CUDNN_DATA_FLOAT,
            math,
            cell.inputWidth(),
            cell.width(),
            cell.outputWidth(),
            depth / sweep.directions(),
            noDropout,
            padded() ? cudnn.CUDNN_RNN_PADDED_IO_ENABLED : cudnn.CUDNN_RNN_PADDED_IO_DISABLED),
        "cudnnSetRNNDescriptor_v8");
    describe(input, lengths, cell.inputWidth());
    describe(output, lengths, sweep.directions() * cell.outputWidth());
    describe(hidden, depth, lengths.length, cell.outputWidth());
    describe(memory, depth, lengths.length, cell.width());
  }

  Algorithm algorithm() {
    return algorithm;
  }

  long weightBytes() {
    try (SizeTPointer bytes = new SizeTPointer(1)) {
      Status.cudnn(
          cudnn.cudnnGetRNNWeightSpaceSize(handle, network, bytes), "cudnnGetRNNWeightSpaceSize");
      return bytes.get();
    }
  }

  /** Asks where linear layer {@code id} of cell number {@code depth} lies. */
  Linear locate(WeightSpace space, int depth, int id) {
    Pointer matrixStart = new Pointer();
    Pointer biasStart = new Pointer();
    Status.cudnn(
        cudnn.cudnnGetRNNWeightParams(
            handle,
            network,
            depth,
            space.bytes,
            at(space.address),
            id,
            matrix,
            matrixStart,
            bias,
            biasStart),
        "cudnnGetRNNWeightParams");
    return new Linear(part(matrixStart, matrix), part(biasStart, bias));
  }

  Needs needs() {
    try (SizeTPointer work = new SizeTPointer(1);
        SizeTPointer reserve = new SizeTPointer(1)) {
      Status.cudnn(
          cudnn.cudnnGetRNNTempSpaceSizes(handle, network, mode, input, work, reserve),
          "cudnnGetRNNTempSpaceSizes");
      return new Needs(work.get(), reserve.get());
    }
  }

  // spotless:off
  void forward(Side in, Side out, WeightSpace weights, Buffer work, Buffer reserve) {
    Status.cudnn(
        cudnn.cudnnRNNForward(
            handle, network, mode, NO_LENGTHS,
            input, at(in.sequence()),
            output, at(out.sequence()),
            hidden, at(in.hidden()), at(out.hidden()),
            memory, at(in.memory()), at(out.memory()),
            weights.bytes, at(weights.address),
            work.bytes, at(work.address),
            reserve.bytes, at(reserve.address)),
        "cudnnRNNForward");
  }

  /** Fills {@code result} from the gradient of {@code out}, and changes the reserve. */
  void backwardData(
      Side in, Side out, Side gradient, Side result, WeightSpace weights, Buffer work,
      Buffer reserve) {
    Status.cudnn(
        cudnn.cudnnRNNBackwardData_v8(
            handle, network, NO_LENGTHS,
            output, at(out.sequence()), at(gradient.sequence()),
            input, at(result.sequence()),
            hidden, at(in.hidden()), at(gradient.hidden()), at(result.hidden()),
            memory, at(in.memory()), at(gradient.memory()), at(result.memory()),
            weights.bytes, at(weights.address),
            work.bytes, at(work.address),
            reserve.bytes, at(reserve.address)),
        "cudnnRNNBackwardData_v8");
  }

  /** Adds to {@code result}, from the reserve that {@link #backwardData} left. */
  void backwardWeights(Side in, Side out, Buffer result, Buffer work, Buffer reserve) {
    Status.cudnn(
        cudnn.cudnnRNNBackwardWeights_v8(
            handle, network, cudnn.CUDNN_WGRAD_MODE_ADD, NO_LENGTHS,
            input, at(in.sequence()),
            hidden, at(in.hidden()),
            output, at(out.sequence()),
            result.bytes, at(result.address),
            work.bytes, at(work.address),
            reserve.bytes, at(reserve.address)),
        "cudnnRNNBackwardWeights_v8");
  }
  // spotless:on

  /** With equal lengths the layouts agree, and PyTorch gives the persistent algorithm this one. */
  private boolean padded() {
    return algorithm == Algorithm.PERSISTENT;
  }

  private void describe(cudnnRNNDataStruct sequences, int[] lengths, int width) {
    Status.cudnn(
        cudnn.cudnnSetRNNDataDescriptor(
            sequences,
            cudnn.CUDNN_DATA_FLOAT,
            padded()
                ? cudnn.CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED
                : cudnn.CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
            lengths[0],
            lengths.length,
            width,
            lengths,
            null),
        "cudnnSetRNNDataDescriptor");
  }

  private static void describe(cudnnTensorStruct state, int depth, int rows, int width) {
    int[] extents = {depth, rows, width};
    int[] strides = {rows * width, width, 1};
    Status.cudnn(
        cudnn.cudnnSetTensorNdDescriptor(state, cudnn.CUDNN_DATA_FLOAT, 3, extents, strides),
        "cudnnSetTensorNdDescriptor");
  }

  private static Part part(Pointer start, cudnnTensorStruct shape) {
    if (start.isNull()) {
      return new Part(0, 0);
    }
    int[] count = new int[1];
    int[] extents = new int[MOST_DIMENSIONS];
    Status.cudnn(
        cudnn.cudnnGetTensorNdDescriptor(
            shape, MOST_DIMENSIONS, new int[1], count, extents, new int[MOST_DIMENSIONS]),
        "cudnnGetTensorNdDescriptor");
    return new Part(
        start.address(), Arrays.stream(extents, 0, count[0]).reduce(1, Math::multiplyExact));
  }

  private static cudnnRNNDataStruct sequences(Handles owner) {
    return create(
        new cudnnRNNDataStruct(),
        cudnn::cudnnCreateRNNDataDescriptor,
        cudnn::cudnnDestroyRNNDataDescriptor,
        owner);
  }

  private static cudnnTensorStruct tensor(Handles owner) {
    return create(
        new cudnnTensorStruct(),
        cudnn::cudnnCreateTensorDescriptor,
        cudnn::cudnnDestroyTensorDescriptor,
        owner);
  }

  private static <T> T create(
      T descriptor, ToIntFunction<T> make, ToIntFunction<T> destroy, Handles owner) {
    Status.cudnn(make.applyAsInt(descriptor), "Creating a descriptor");
    owner.own(() -> Status.cudnn(destroy.applyAsInt(descriptor), "Destroying a descriptor"));
    return descriptor;
  }
}
