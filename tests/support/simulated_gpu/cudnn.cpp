// The cuDNN calls that need a device. The real cuDNN makes, checks and reads back the descriptors.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>

#include "network.h"

#define CUDNN(...) CALL(CUDNN_STATUS_SUCCESS, CUDNN_STATUS_BAD_PARAM, __VA_ARGS__)
#define REAL(function, ...) \
  REQUIRE(((decltype(&function))dlsym(RTLD_NEXT, #function))(__VA_ARGS__) == CUDNN_STATUS_SUCCESS)

namespace {

constexpr size_t FLOAT = sizeof(float);

Network network_of(cudnnRNNDescriptor_t descriptor) {
  Network network;
  cudnnRNNAlgo_t algorithm;
  cudnnRNNBiasMode_t bias;
  cudnnDirectionMode_t direction;
  cudnnRNNInputMode_t input;
  cudnnDataType_t data, sums;
  cudnnMathType_t math;
  cudnnDropoutDescriptor_t dropout;
  uint32_t flags;
  REAL(cudnnGetRNNDescriptor_v8, descriptor, &algorithm, &network.mode, &bias, &direction, &input,
       &data, &sums, &math, &network.inputs, &network.width, &network.projected, &network.layers,
       &dropout, &flags);
  network.persistent = algorithm == CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H;
  REQUIRE(network.persistent || algorithm == CUDNN_RNN_ALGO_STANDARD);
  REQUIRE(bias == CUDNN_RNN_DOUBLE_BIAS && dropout);
  REQUIRE(input == CUDNN_LINEAR_INPUT && data == CUDNN_DATA_FLOAT && sums == CUDNN_DATA_FLOAT);
  network.directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1;
  network.bits = math == CUDNN_FMA_MATH ? 23 : 10;
  return network;
}

std::vector<int> lengths_of(cudnnRNNDataDescriptor_t descriptor, int expected_width) {
  cudnnDataType_t type;
  cudnnRNNDataLayout_t layout;
  int steps, rows, width;
  float fill;
  REAL(cudnnGetRNNDataDescriptor, descriptor, &type, &layout, &steps, &rows, &width, 0, nullptr,
       &fill);
  std::vector<int> lengths(rows);
  REAL(cudnnGetRNNDataDescriptor, descriptor, &type, &layout, &steps, &rows, &width, rows,
       lengths.data(), &fill);
  bool dense = layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED && lengths.back() == steps;
  REQUIRE(type == CUDNN_DATA_FLOAT && (dense || layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED));
  REQUIRE(width == expected_width && steps == lengths.front() && lengths.back() > 0);
  REQUIRE(std::is_sorted(lengths.rbegin(), lengths.rend()));
  return lengths;
}

void describe(cudnnTensorDescriptor_t descriptor, int rows, int columns) {
  int extents[] = {1, rows, columns}, strides[] = {rows * columns, columns, 1};
  REAL(cudnnSetTensorNdDescriptor, descriptor, CUDNN_DATA_FLOAT, 3, extents, strides);
}

// The reserve holds this, then the weights' gradient once it is known, then the input.
struct Reserve {
  enum { FORWARD = 0x5EED, BACKWARD_DATA } stage;
  Network network;
  size_t x, y, hx, cx, weights;  // Digests of what the forward pass saw and gave.
};

// What enters or leaves a network, or the gradient of that.
struct Side {
  const void *steps, *h, *c;
};

// The shapes of one call.
struct Batch {
  Network network;
  std::vector<int> lengths;
  size_t rows, tokens, x_bytes, y_bytes, h_bytes, c_bytes, weight_bytes, work_bytes, reserve_bytes;

  Batch(cudnnRNNDescriptor_t rnn, cudnnRNNDataDescriptor_t x)
      : network(network_of(rnn)), lengths(lengths_of(x, network.inputs)), rows(lengths.size()) {
    tokens = std::accumulate(lengths.begin(), lengths.end(), size_t(0));
    x_bytes = tokens * network.inputs * FLOAT;
    y_bytes = tokens * output_width() * FLOAT;
    h_bytes = network.depth() * rows * network.projected * FLOAT;
    c_bytes = network.mode == CUDNN_LSTM ? network.depth() * rows * network.width * FLOAT : 0;
    weight_bytes = network.size() * FLOAT;
    work_bytes = y_bytes + 1001;
    reserve_bytes = sizeof(Reserve) + weight_bytes + x_bytes + controls.extra_reserve;
    REQUIRE(!network.persistent || lengths.front() == lengths.back());
    REQUIRE(!network.persistent || network.projected == network.width);
  }

  int output_width() const { return network.directions * network.projected; }

  void check(cudnnRNNDataDescriptor_t y, const int32_t *device_lengths) const {
    REQUIRE(lengths_of(y, output_width()) == lengths);
    REQUIRE(!device_lengths || on_device(device_lengths, rows * sizeof(int32_t)));
  }

  void check(cudnnTensorDescriptor_t state, int width) const {
    cudnnDataType_t type;
    int count;
    std::vector<int> extents(3), strides(3);
    REAL(cudnnGetTensorNdDescriptor, state, 3, &type, &count, extents.data(), strides.data());
    REQUIRE(type == CUDNN_DATA_FLOAT && count == 3);
    REQUIRE((extents == std::vector{network.depth(), int(rows), width}));
    REQUIRE((strides == std::vector{int(rows) * width, width, 1}));
  }

  void check(Side side, size_t bytes) const {
    REQUIRE(on_device(side.steps, bytes));
    REQUIRE((!side.h || on_device(side.h, h_bytes)) && (!side.c || on_device(side.c, c_bytes)));
  }

  // Where each step of a row lies in the packed layout.
  std::vector<size_t> positions(size_t row) const {
    std::vector<size_t> result;
    size_t start = 0, live = rows;
    for (int time = 0; time < lengths[row]; time++, start += live) {
      while (lengths[live - 1] <= time) live--;
      result.push_back(start + row);
    }
    return result;
  }

  Passage run(Tape &tape, size_t row, Side in) const {
    std::vector<Tape::Vector *> x, h, c;
    auto read = [&](const void *values, size_t place, int size) {
      return tape.read((const float *)values, place * size, size);
    };
    for (size_t token : positions(row)) x.push_back(read(in.steps, token, network.inputs));
    for (int cell = 0; cell < network.depth(); cell++) {
      h.push_back(read(in.h, cell * rows + row, network.projected));
      c.push_back(read(c_bytes ? in.c : nullptr, cell * rows + row, network.width));
    }
    return Passage(network, tape, x, h, c);
  }

  // Pairs a row's vectors with their places in a side's buffers.
  using Vectors = std::vector<Tape::Vector *>;
  void visit(size_t row, Side side, Vectors &steps, Vectors &h, Vectors &c,
             void (*action)(Tape::Vector &, float *)) const {
    auto act = [&](Tape::Vector *vector, const void *values, size_t place) {
      if (values) action(*vector, (float *)values + place * vector->value.size());
    };
    std::vector places = positions(row);
    for (size_t time = 0; time < places.size(); time++) act(steps[time], side.steps, places[time]);
    for (int cell = 0; cell < network.depth(); cell++) {
      act(h[cell], side.h, cell * rows + row);
      act(c[cell], c_bytes ? side.c : nullptr, cell * rows + row);
    }
  }
};

void check_space(const void *space, size_t given, size_t needed) {
  REQUIRE(given >= needed && on_device(space, given) && size_t(space) % 16 == 0);
}

// Work space holds nothing from one call to the next.
void spoil(void *work, size_t given, const Batch &batch) {
  check_space(work, given, batch.work_bytes);
  memset(work, 0xFF, batch.work_bytes);
}

size_t digest(const void *values, size_t bytes) {
  return values ? std::hash<std::string_view>()({(const char *)values, bytes}) : 0;
}

}  // namespace

// Descriptors are the real ones, and are counted.
#define COUNTED(Kind)                                                              \
  cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t *result) { \
    CUDNN({ REAL(cudnnCreate##Kind##Descriptor, result), controls.objects++; });   \
  }                                                                                \
  cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t made) {   \
    CUDNN({ REAL(cudnnDestroy##Kind##Descriptor, made), controls.objects--; });    \
  }
COUNTED(RNN)
COUNTED(RNNData)
COUNTED(Tensor)
COUNTED(Dropout)

size_t cudnnGetCudartVersion() { return controls.cudnn_cuda; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  CUDNN({ *handle = (cudnnHandle_t)create("cudnn"); });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  CUDNN({ destroy(handle, "cudnn"); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  CUDNN({ stream_of(handle, "cudnn") = stream; });
}

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t, cudnnHandle_t handle, float rate,
                                        void *, size_t, unsigned long long) {
  CUDNN({ REQUIRE(stream_of(handle, "cudnn") && rate == 0); });
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                         size_t *bytes) {
  CUDNN({
    stream_of(handle, "cudnn");
    *bytes = network_of(rnn).size() * FLOAT;
  });
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int32_t cell,
                                      size_t bytes, const void *space, int32_t id,
                                      cudnnTensorDescriptor_t matrix, void **matrix_start,
                                      cudnnTensorDescriptor_t bias, void **bias_start) {
  CUDNN({
    stream_of(handle, "cudnn");
    Network network = network_of(rnn);
    check_space(space, bytes, network.size() * FLOAT);
    REQUIRE(cell >= 0 && cell < network.depth());
    REQUIRE(id >= 0 && id < (network.mode == CUDNN_LSTM ? 9 : 2 * network.gates()));
    *matrix_start = network.rows(id) ? (float *)space + network.matrix(cell, id) : nullptr;
    *bias_start = id < 8 ? (float *)space + network.bias(cell, id) : nullptr;
    if (*matrix_start) describe(matrix, network.rows(id), network.columns(cell, id));
    if (*bias_start) describe(bias, network.width, 1);
  });
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x,
                                        size_t *work, size_t *reserve) {
  CUDNN({
    stream_of(handle, "cudnn");
    Batch batch(rnn, x);
    *work = batch.work_bytes;
    *reserve = mode == CUDNN_FWD_MODE_TRAINING ? batch.reserve_bytes : 0;
  });
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                              cudnnForwardMode_t mode, const int32_t lengths[],
                              cudnnRNNDataDescriptor_t x_shape, const void *x,
                              cudnnRNNDataDescriptor_t y_shape, void *y,
                              cudnnTensorDescriptor_t h_shape, const void *hx, void *hy,
                              cudnnTensorDescriptor_t c_shape, const void *cx, void *cy,
                              size_t weight_bytes, const void *weights, size_t work_bytes,
                              void *work, size_t reserve_bytes, void *reserve) {
  if (controls.declines && network_of(rnn).persistent) {
    controls.declines++;
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  CUDNN({
    Batch batch(rnn, x_shape);
    batch.check(y_shape, lengths);
    batch.check(h_shape, batch.network.projected);
    if (batch.c_bytes) batch.check(c_shape, batch.network.width);
    controls.forwards++;
    controls.persistent_forwards += batch.network.persistent;
    controls.launches++;
    enqueue(stream_of(handle, "cudnn"), [=] {
      Side in{x, hx, cx}, out{y, hy, cy};
      batch.check(in, batch.x_bytes);
      batch.check(out, batch.y_bytes);
      check_space(weights, weight_bytes, batch.weight_bytes);
      spoil(work, work_bytes, batch);
      for (size_t row = 0; row < batch.rows; row++) {
        Tape tape(batch.network, (const float *)weights, nullptr);
        Passage passage = batch.run(tape, row, in);
        batch.visit(row, out, passage.y, passage.last_h, passage.last_c,
                    [](Tape::Vector &vector, float *to) { std::ranges::copy(vector.value, to); });
      }
      if (mode == CUDNN_FWD_MODE_TRAINING) {
        check_space(reserve, reserve_bytes, batch.reserve_bytes);
        *(Reserve *)reserve = {Reserve::FORWARD,
                               batch.network,
                               digest(x, batch.x_bytes),
                               digest(y, batch.y_bytes),
                               digest(hx, batch.h_bytes),
                               digest(cx, batch.c_bytes),
                               digest(weights, batch.weight_bytes)};
        memcpy((char *)reserve + sizeof(Reserve) + batch.weight_bytes, x, batch.x_bytes);
      }
    });
  });
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                      const int32_t lengths[], cudnnRNNDataDescriptor_t y_shape,
                                      const void *y, const void *dy,
                                      cudnnRNNDataDescriptor_t x_shape, void *dx,
                                      cudnnTensorDescriptor_t h_shape, const void *hx,
                                      const void *dhy, void *dhx, cudnnTensorDescriptor_t c_shape,
                                      const void *cx, const void *dcy, void *dcx,
                                      size_t weight_bytes, const void *weights, size_t work_bytes,
                                      void *work, size_t reserve_bytes, void *reserve) {
  CUDNN({
    Batch batch(rnn, x_shape);
    batch.check(y_shape, lengths);
    batch.check(h_shape, batch.network.projected);
    if (batch.c_bytes) batch.check(c_shape, batch.network.width);
    controls.launches++;
    enqueue(stream_of(handle, "cudnn"), [=] {
      Side given{dy, dhy, dcy}, found{dx, dhx, dcx};
      batch.check({y, hx, cx}, batch.y_bytes);
      batch.check(given, batch.y_bytes);
      batch.check(found, batch.x_bytes);
      check_space(weights, weight_bytes, batch.weight_bytes);
      check_space(reserve, reserve_bytes, batch.reserve_bytes);
      spoil(work, work_bytes, batch);
      Reserve &kept = *(Reserve *)reserve;
      REQUIRE(kept.stage == Reserve::FORWARD && kept.network == batch.network);
      REQUIRE(kept.y == digest(y, batch.y_bytes) && kept.hx == digest(hx, batch.h_bytes));
      REQUIRE(kept.cx == digest(cx, batch.c_bytes));
      REQUIRE(kept.weights == digest(weights, batch.weight_bytes));
      float *sums = (float *)(&kept + 1);
      std::vector<double> slopes(batch.network.size());
      for (size_t row = 0; row < batch.rows; row++) {
        Tape tape(batch.network, (const float *)weights, slopes.data());
        Passage passage = batch.run(tape, row, {sums + slopes.size(), hx, cx});
        batch.visit(row, given, passage.y, passage.last_h, passage.last_c,
                    [](Tape::Vector &vector, float *from) {
                      for (double &slope : vector.slope) slope += *from++;
                    });
        tape.backward();
        batch.visit(row, found, passage.x, passage.first_h, passage.first_c,
                    [](Tape::Vector &vector, float *to) { std::ranges::copy(vector.slope, to); });
      }
      std::ranges::copy(slopes, sums);
      kept.stage = Reserve::BACKWARD_DATA;
    });
  });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                         cudnnWgradMode_t mode, const int32_t lengths[],
                                         cudnnRNNDataDescriptor_t x_shape, const void *x,
                                         cudnnTensorDescriptor_t h_shape, const void *hx,
                                         cudnnRNNDataDescriptor_t y_shape, const void *y,
                                         size_t weight_bytes, void *result, size_t work_bytes,
                                         void *work, size_t reserve_bytes, void *reserve) {
  CUDNN({
    REQUIRE(mode == CUDNN_WGRAD_MODE_ADD);
    Batch batch(rnn, x_shape);
    batch.check(y_shape, lengths);
    batch.check(h_shape, batch.network.projected);
    controls.launches++;
    enqueue(stream_of(handle, "cudnn"), [=] {
      batch.check({x, hx, nullptr}, batch.x_bytes);
      batch.check({y, nullptr, nullptr}, batch.y_bytes);
      check_space(result, weight_bytes, batch.weight_bytes);
      check_space(reserve, reserve_bytes, batch.reserve_bytes);
      spoil(work, work_bytes, batch);
      Reserve &kept = *(Reserve *)reserve;
      REQUIRE(kept.stage == Reserve::BACKWARD_DATA && kept.network == batch.network);
      REQUIRE(kept.x == digest(x, batch.x_bytes) && kept.y == digest(y, batch.y_bytes));
      REQUIRE(kept.hx == digest(hx, batch.h_bytes));
      for (size_t at = 0; at < batch.network.size(); at++) {
        ((float *)result)[at] += ((float *)(&kept + 1))[at];
      }
    });
  });
}
