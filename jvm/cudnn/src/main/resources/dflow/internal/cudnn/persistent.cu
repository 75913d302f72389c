// Small LSTMs and GRUs. A block takes a sequence through all its steps, with the recurrent weights
// in its registers, so a layer is one launch whatever the lengths. Persistent.java does the rest.
//
// A cell is padded to WIDTH units. Each has four threads, its parts, which share the terms of its
// sums. GATES is 4 for an LSTM (i, f, g, o) and 3 for a GRU (r, z, n).

// An array stays in registers only if every loop over it is unrolled.
#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

// One layer of a packed batch. Arrays of tokens and of rows hold one direction after the other.
struct Layer {
  int rows, tokens, width, directions;
  const int *lengths;  // For each row. Then, for each step, its first token.
  const float *weights[2], *input_bias[2], *hidden_bias[2];
  // What the backward pass needs of each token, or null: four gates, and the state before it.
  float *gates, *previous_h, *previous_c;
};

// A thread's place in a layer.
struct Place {
  const Layer &layer;
  int direction, unit, part;
  bool live;

  __device__ explicit Place(const Layer &layer)
      : layer(layer),
        direction(blockIdx.x % layer.directions),
        unit(threadIdx.x / 4),
        part(threadIdx.x % 4),
        live(unit < layer.width) {}

  // The token that a row meets at a step, counted in the order of this direction.
  __device__ int token(int row, int length, int step) const {
    return layer.lengths[layer.rows + (direction ? length - 1 - step : step)] + row;
  }

  // This unit's value among the states, the outputs, and an array with `blocks` for each token.
  __device__ int state(int row) const {
    return (direction * layer.rows + row) * layer.width + unit;
  }
  __device__ int output(int token) const {
    return (token * layer.directions + direction) * layer.width + unit;
  }
  __device__ int value(int token, int blocks = 1, int block = 0) const {
    return ((direction * layer.tokens + token) * blocks + block) * layer.width + unit;
  }

  // The first of a group of four terms. The parts take groups in turn, so they read side by side.
  __device__ int term(int group) const { return 16 * group + 4 * part; }

  // The value of these four that is this part's.
  __device__ float own(const float (&values)[4]) const {
    return part == 0 ? values[0] : part == 1 ? values[1] : part == 2 ? values[2] : values[3];
  }
};

#define EACH_SEQUENCE(row, layer)                                 \
  for (int row = blockIdx.x / layer.directions; row < layer.rows; \
       row += gridDim.x / layer.directions)

__device__ float sum_of_parts(float value) {
  value += __shfl_xor_sync(~0u, value, 1);
  return value + __shfl_xor_sync(~0u, value, 2);
}

__device__ float add_products(float sum, float4 left, float4 right) {
  return sum + left.x * right.x + left.y * right.y + left.z * right.z + left.w * right.w;
}

// Four values at a stride, of which those past `count` are zeros.
__device__ float4 read_four(const float *first, int stride, int count) {
  return {count > 0 ? first[0] : 0, count > 1 ? first[stride] : 0,
          count > 2 ? first[2 * stride] : 0, count > 3 ? first[3 * stride] : 0};
}

// `products` holds the inputs times their weights. A GRU has four sums too: r, z, and the state's
// and the input's share of n. Each part brings the input and the biases of one sum.
template <int GATES, int WIDTH>
__device__ void forward(const Layer &layer, const float *products, const float *first_h,
                        const float *first_c, float *outputs, float *last_h, float *last_c) {
  constexpr bool LSTM = GATES == 4;
  constexpr int GROUPS = WIDTH / 16;
  __shared__ float4 hidden[2][WIDTH / 4];
  const Place at(layer);
  const int width = layer.width;

  float4 weights[GATES][GROUPS];
  const bool whole = width == WIDTH && size_t(layer.weights[at.direction]) % sizeof(float4) == 0;
  UNROLLED for (int gate = 0; gate < GATES; gate++) {
    const float *row = layer.weights[at.direction] + (gate * width + at.unit) * width;
    UNROLLED for (int group = 0; group < GROUPS; group++) {
      int term = at.term(group);
      weights[gate][group] = whole ? *reinterpret_cast<const float4 *>(row + term)
                                   : read_four(row + term, 1, at.live ? width - term : 0);
    }
  }
  const int gate = at.part < GATES ? at.part : 2;
  const bool takes_input = at.live && (LSTM || at.part != 2);
  float bias = takes_input ? layer.input_bias[at.direction][gate * width + at.unit] : 0;
  if (at.live && at.part < GATES) bias += layer.hidden_bias[at.direction][gate * width + at.unit];

  EACH_SEQUENCE(row, layer) {
    const int length = layer.lengths[row];
    float h = at.live ? first_h[at.state(row)] : 0;
    float c = at.live && LSTM ? first_c[at.state(row)] : 0;
    int token = length ? at.token(row, length, 0) : 0;
    float input = length && takes_input ? products[at.value(token, GATES, gate)] : 0;
    for (int step = 0; step < length; step++) {
      if (at.part == 0) reinterpret_cast<float *>(hidden[step % 2])[at.unit] = h;
      // The next step's input is on its way while this one is computed.
      int next = at.token(row, length, step + 1 < length ? step + 1 : step);
      float next_input = takes_input ? products[at.value(next, GATES, gate)] : 0;
      __syncthreads();
      float sums[4];
      UNROLLED for (int each = 0; each < 4; each++) sums[each] = each == at.part ? input + bias : 0;
      UNROLLED for (int group = 0; group < GROUPS; group++) {
        float4 terms = hidden[step % 2][at.term(group) / 4];
        UNROLLED for (int each = 0; each < GATES; each++) {
          sums[each] = add_products(sums[each], weights[each][group], terms);
        }
      }
      UNROLLED for (int each = 0; each < 4; each++) sums[each] = sum_of_parts(sums[each]);

      const float old_h = h, old_c = c;
      sums[0] = sigmoid(sums[0]);
      sums[1] = sigmoid(sums[1]);
      if (LSTM) {
        sums[2] = tanhf(sums[2]);
        sums[3] = sigmoid(sums[3]);
        c = sums[1] * c + sums[0] * sums[2];
        h = sums[3] * tanhf(c);
      } else {
        sums[3] = tanhf(sums[3] + sums[0] * sums[2]);
        h = (1 - sums[1]) * sums[3] + sums[1] * h;
      }
      if (!at.live) h = 0;
      if (at.live && at.part == 0) outputs[at.output(token)] = h;
      if (at.live && layer.gates) {
        layer.gates[at.value(token, 4, at.part)] = at.own(sums);
        if (at.part == 1) layer.previous_h[at.value(token)] = old_h;
        if (at.part == 2 && LSTM) layer.previous_c[at.value(token)] = old_c;
      }
      token = next, input = next_input;
    }
    if (at.live && at.part == 0) {
      last_h[at.state(row)] = h;
      if (LSTM) last_c[at.state(row)] = c;
    }
    __syncthreads();
  }
}

// What one step of the backward pass reads. `state` is an LSTM's c or a GRU's h, before the step.
struct Recalled {
  float gates[4] = {}, state = 0, d_output = 0;

  __device__ Recalled(const Place &at, int token, const float *states, const float *d_outputs) {
    if (!at.live) return;
    for (int gate = 0; gate < 4; gate++) gates[gate] = at.layer.gates[at.value(token, 4, gate)];
    state = states[at.value(token)];
    d_output = d_outputs[at.output(token)];
  }
};

// Gives the gradients of the first state, and of the input's and the state's products. An LSTM's
// two are the same, and only the first is written.
template <int GATES, int WIDTH>
__device__ void backward(const Layer &layer, const float *d_outputs, const float *d_last_h,
                         const float *d_last_c, float *d_input_products, float *d_hidden_products,
                         float *d_first_h, float *d_first_c) {
  constexpr bool LSTM = GATES == 4;
  constexpr int GROUPS = WIDTH / 16;
  // The padding puts the four parts' writes in different banks.
  __shared__ float4 shared_slopes[2][GATES][WIDTH / 4 + 2];
  const Place at(layer);
  const int width = layer.width;
  const float *states = LSTM ? layer.previous_c : layer.previous_h;

  float4 weights[GATES][GROUPS];
  UNROLLED for (int gate = 0; gate < GATES; gate++) {
    const float *column = layer.weights[at.direction] + gate * width * width + at.unit;
    UNROLLED for (int group = 0; group < GROUPS; group++) {
      int term = at.term(group);
      weights[gate][group] = read_four(column + term * width, width, at.live ? width - term : 0);
    }
  }

  EACH_SEQUENCE(row, layer) {
    const int length = layer.lengths[row];
    float d_h = at.live ? d_last_h[at.state(row)] : 0;
    float d_c = at.live && LSTM ? d_last_c[at.state(row)] : 0;
    int token = length ? at.token(row, length, length - 1) : 0;
    Recalled seen(at, token, states, d_outputs);
    for (int step = length - 1; step >= 0; step--) {
      d_h += seen.d_output;
      float input_slope, hidden_slope;
      if (LSTM) {
        auto [i, f, g, o] = seen.gates;
        float squashed = tanhf(f * seen.state + i * g);
        d_c += d_h * o * (1 - squashed * squashed);
        input_slope = hidden_slope = at.own({d_c * g * i * (1 - i), d_c * seen.state * f * (1 - f),
                                             d_c * i * (1 - g * g), d_h * squashed * o * (1 - o)});
        d_c *= f;
        d_h = 0;
      } else {
        auto [r, z, hidden_n, n] = seen.gates;
        float d_n = d_h * (1 - z) * (1 - n * n);
        input_slope =
            at.own({d_n * hidden_n * r * (1 - r), d_h * (seen.state - n) * z * (1 - z), d_n, 0});
        hidden_slope = at.part == 2 ? d_n * r : input_slope;
        d_h *= z;
      }
      if (at.part < GATES) {
        float *slopes = reinterpret_cast<float *>(shared_slopes[step % 2][at.part]);
        slopes[at.unit] = at.live ? hidden_slope : 0;
        if (at.live) d_input_products[at.value(token, GATES, at.part)] = input_slope;
        if (at.live && !LSTM) d_hidden_products[at.value(token, GATES, at.part)] = hidden_slope;
      }
      token = at.token(row, length, step > 0 ? step - 1 : 0);
      seen = Recalled(at, token, states, d_outputs);
      __syncthreads();
      float sums[4] = {};
      UNROLLED for (int group = 0; group < GROUPS; group++) {
        UNROLLED for (int gate = 0; gate < GATES; gate++) {
          float4 terms = shared_slopes[step % 2][gate][at.term(group) / 4];
          sums[gate] = add_products(sums[gate], weights[gate][group], terms);
        }
      }
      d_h += sum_of_parts((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    if (at.live && at.part == 0) {
      d_first_h[at.state(row)] = d_h;
      if (LSTM) d_first_c[at.state(row)] = d_c;
    }
    __syncthreads();
  }
}

// Each size is compiled when it is first used, by one of these after this file.
#define FORWARD(GATES, WIDTH)                                                           \
  KERNEL __launch_bounds__(4 * WIDTH, 1) forward_##GATES##_##WIDTH(                     \
      const __grid_constant__ Layer layer, const float *products, const float *first_h, \
      const float *first_c, float *outputs, float *last_h, float *last_c) {             \
    forward<GATES, WIDTH>(layer, products, first_h, first_c, outputs, last_h, last_c);  \
  }

#define BACKWARD(GATES, WIDTH)                                                                    \
  KERNEL __launch_bounds__(4 * WIDTH, 1) backward_##GATES##_##WIDTH(                              \
      const __grid_constant__ Layer layer, const float *d_outputs, const float *d_last_h,         \
      const float *d_last_c, float *d_input_products, float *d_hidden_products, float *d_first_h, \
      float *d_first_c) {                                                                         \
    backward<GATES, WIDTH>(layer, d_outputs, d_last_h, d_last_c, d_input_products,                \
                           d_hidden_products, d_first_h, d_first_c);                              \
  }
