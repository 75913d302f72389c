// Everything that cuDNN and cuBLAS do not do. Kernels.java says what each operation means.
// Tensors are dense and row-major. Nothing uses atomics, so sums have one order and runs repeat.

// These follow the Java enums of the same names.
enum class Arithmetic { ADD, SUBTRACT, MULTIPLY };
enum class Activation {
  RELU, LEAKY_RELU, ELU, GELU, SILU, TANH, SIGMOID, HARD_SIGMOID, SOFTPLUS, SOFTMAX, LOG_SOFTMAX
};
enum class Loss { MSE, MAE, HUBER, CROSS_ENTROPY, BINARY_CROSS_ENTROPY, QUANTILE };
enum class Operation {
  READ, WRITE, CONSTANT, ADD, SUBTRACT, MULTIPLY, TANH, SIGMOID, RELU, HARD_SIGMOID,
  TANH_SLOPE, SIGMOID_SLOPE, RELU_SLOPE, HARD_SIGMOID_SLOPE
};

#define KERNEL extern "C" __global__ void
#define THREAD int(blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS int(gridDim.x * blockDim.x)

// A grid of any size covers any count: with a thread for each value, or a warp for each row.
#define EACH(at, count) for (int at = THREAD; at < (count); at += THREADS)
#define EACH_ROW(row, rows) for (int row = THREAD / 32; row < (rows); row += THREADS / 32)
#define EACH_IN_ROW(at, row, width) \
  for (int at = row * width + THREAD % 32; at < (row + 1) * width; at += 32)

__device__ double warp_sum(double value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
  return value;
}

__device__ float warp_maximum(float value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) {
    value = fmaxf(value, __shfl_xor_sync(~0u, value, lanes));
  }
  return value;
}

// Leaves one sum for each warp of the grid, which the host adds up.
__device__ void report(double value, double *sums) {
  value = warp_sum(value);
  if (THREAD % 32 == 0) sums[THREAD / 32] = value;
}

// Moving rows.

KERNEL copy_columns(int size, int count, const float *source, int source_width, float *result,
                    int result_width) {
  EACH(at, size) {
    int row = at / count, column = at % count;
    result[row * result_width + column] = source[row * source_width + column];
  }
}

KERNEL gather(int size, int width, const float *source, const int *index, float *result) {
  EACH(at, size) {
    int row = index[at / width];
    result[at] = row < 0 ? 0.0f : source[row * width + at % width];
  }
}

// One column of the source rows that go to one result row. Groups.java lays the table out.
struct Group {
  const int *first, *end;
  int column, target;

  __device__ Group(const int *table, int at, int width) {
    const int *entry = table + at / width * 2;
    first = table + entry[0];
    end = table + entry[2];
    column = at % width;
    target = entry[1] * width + column;
  }
};

KERNEL scatter(int size, int width, const int *table, const float *source, float *result) {
  EACH(at, size) {
    Group group(table, at, width);
    float sum = result[group.target];
    for (const int *row = group.first; row < group.end; row++) {
      sum += source[*row * width + group.column];
    }
    result[group.target] = sum;
  }
}

KERNEL maximum(int size, int width, const int *table, const float *source, float *result) {
  EACH(at, size) {
    Group group(table, at, width);
    float best = source[*group.first * width + group.column];
    for (const int *row = group.first + 1; row < group.end; row++) {
      float value = source[*row * width + group.column];
      if (value > best || value != value) best = value;
    }
    result[group.target] = best;
  }
}

KERNEL maximum_backward(int size, int width, const int *table, const float *source,
                        const float *output, const float *gradient, float *result) {
  EACH(at, size) {
    Group group(table, at, width);
    bool claimed = false;
    for (const int *row = group.first; row < group.end; row++) {
      bool wins = !claimed && source[*row * width + group.column] == output[group.target];
      result[*row * width + group.column] = wins ? gradient[group.target] : 0.0f;
      claimed |= wins;
    }
  }
}

// Arithmetic.

// A step of 0 repeats an operand's only row or column.
KERNEL combine(int size, int width, Arithmetic operation, const float *left, int left_row_step,
               int left_column_step, const float *right, int right_row_step, int right_column_step,
               float *result) {
  EACH(at, size) {
    int row = at / width, column = at % width;
    float x = left[row * left_row_step + column * left_column_step];
    float y = right[row * right_row_step + column * right_column_step];
    result[at] = operation == Arithmetic::ADD        ? x + y
                 : operation == Arithmetic::SUBTRACT ? x - y
                                                     : x * y;
  }
}

// Adds `terms` values of the source to each value of the result.
KERNEL accumulate(int size, int step, int terms, int term_step, const float *source,
                  float *result) {
  EACH_ROW(at, size) {
    double sum = 0;
    EACH_IN_ROW(term, 0, terms) sum += source[at * step + term * term_step];
    sum = warp_sum(sum);
    if (THREAD % 32 == 0) result[at] += float(sum);
  }
}

// The draw is that of Mask.java. Each row has the low and then the high half of its key.
KERNEL dropout(int size, int width, const float *source, const unsigned *keys, unsigned threshold,
               float scale, float *result) {
  EACH(at, size) {
    const unsigned *key = keys + at / width * 2;
    unsigned bits = key[0] + unsigned(at % width) * 0x9E3779B9u;
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13) ^ key[1]) * 0xC2B2AE35u;
    result[at] = source[at] * ((bits ^ (bits >> 16)) >> 8 >= threshold ? scale : 0.0f);
  }
}

// Functions of each value.

__device__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }
__device__ float normal_below(float x) { return 0.5f * erfcf(-0.70710678f * x); }

__device__ float value_of(Activation kind, float alpha, float x) {
  switch (kind) {
    case Activation::RELU: return x < 0 ? 0 : x;
    case Activation::LEAKY_RELU: return x < 0 ? alpha * x : x;
    case Activation::ELU: return x < 0 ? alpha * expm1f(x) : x;
    case Activation::GELU: return x * normal_below(x);
    case Activation::SILU: return x * sigmoid(x);
    case Activation::TANH: return tanhf(x);
    case Activation::SIGMOID: return sigmoid(x);
    case Activation::HARD_SIGMOID: return x <= -3 ? 0 : x >= 3 ? 1 : x / 6 + 0.5f;
    default: return softplus(x);
  }
}

// The slope at x, where the function's value is y.
__device__ float slope_of(Activation kind, float alpha, float x, float y) {
  switch (kind) {
    case Activation::RELU: return x > 0;
    case Activation::LEAKY_RELU: return x > 0 ? 1 : alpha;
    case Activation::ELU: return x > 0 ? 1 : alpha * expf(x);
    case Activation::GELU: return normal_below(x) + 0.39894228f * x * expf(-0.5f * x * x);
    case Activation::SILU: return sigmoid(x) * (1 + x * sigmoid(-x));
    case Activation::TANH: return 1 - y * y;
    case Activation::SIGMOID: return y * (1 - y);
    case Activation::HARD_SIGMOID: return fabsf(x) < 3 ? 1.0f / 6 : 0;
    default: return sigmoid(x);
  }
}

KERNEL activate(int size, Activation kind, float alpha, const float *source, float *result) {
  EACH(at, size) result[at] = value_of(kind, alpha, source[at]);
}

KERNEL activate_backward(int size, Activation kind, float alpha, const float *source,
                         const float *output, const float *gradient, float *result) {
  EACH(at, size) result[at] = gradient[at] * slope_of(kind, alpha, source[at], output[at]);
}

// Part of a formula, which Formulas.java lays out. READ and WRITE have a row's width in `left`.
struct Instruction {
  Operation operation;
  int result, left, right;
  union {
    float number;
    float *block;
  };
};

struct Instructions {
  Instruction each[64];
};

KERNEL evaluate(int size, int width, int count, const __grid_constant__ Instructions instructions,
                float *registers) {
  EACH(at, size) {
    for (int index = 0; index < count; index++) {
      const Instruction &step = instructions.each[index];
      float &result = registers[step.result * size + at];
      if (step.operation == Operation::READ || step.operation == Operation::WRITE) {
        float &place = step.block[at / width * step.left + at % width];
        if (step.operation == Operation::READ) result = place;
        else place = result;
        continue;
      }
      float x = registers[step.left * size + at], y = registers[step.right * size + at];
      float number = step.number;
      switch (step.operation) {
        case Operation::ADD: result = x + y; break;
        case Operation::SUBTRACT: result = x - y; break;
        case Operation::MULTIPLY: result = x * y; break;
        case Operation::TANH: result = tanhf(x); break;
        case Operation::SIGMOID: result = sigmoid(x); break;
        case Operation::RELU: result = value_of(Activation::LEAKY_RELU, number, x); break;
        case Operation::HARD_SIGMOID: result = value_of(Activation::HARD_SIGMOID, 0, x); break;
        case Operation::TANH_SLOPE: result = y * slope_of(Activation::TANH, 0, 0, x); break;
        case Operation::SIGMOID_SLOPE: result = y * slope_of(Activation::SIGMOID, 0, 0, x); break;
        case Operation::RELU_SLOPE:
          result = y * slope_of(Activation::LEAKY_RELU, number, x, 0);
          break;
        case Operation::HARD_SIGMOID_SLOPE:
          result = y * slope_of(Activation::HARD_SIGMOID, 0, x, 0);
          break;
        default: result = number;
      }
    }
  }
}

// Functions of each row.

KERNEL softmax(int rows, int width, Activation kind, const float *source, float *result) {
  EACH_ROW(row, rows) {
    float top = source[row * width];
    EACH_IN_ROW(at, row, width) top = fmaxf(top, source[at]);
    top = warp_maximum(top);
    double part = 0;
    EACH_IN_ROW(at, row, width) part += expf(source[at] - top);
    float sum = warp_sum(part);
    EACH_IN_ROW(at, row, width) {
      float shifted = source[at] - top;
      result[at] = kind == Activation::SOFTMAX ? expf(shifted) / sum : shifted - logf(sum);
    }
  }
}

KERNEL softmax_backward(int rows, int width, Activation kind, const float *output,
                        const float *gradient, float *result) {
  bool plain = kind == Activation::SOFTMAX;
  EACH_ROW(row, rows) {
    double part = 0;
    EACH_IN_ROW(at, row, width) part += plain ? gradient[at] * output[at] : gradient[at];
    float sum = warp_sum(part);
    EACH_IN_ROW(at, row, width) {
      float y = output[at];
      result[at] = plain ? y * (gradient[at] - sum) : gradient[at] - expf(y) * sum;
    }
  }
}

// Gives a row's values zero mean and unit variance. A whole warp makes it together.
struct Normalizer {
  float mean, scale;

  __device__ Normalizer(const float *source, int row, int width, float epsilon) {
    double sum = 0, squares = 0;
    EACH_IN_ROW(at, row, width) sum += source[at];
    mean = warp_sum(sum) / width;
    EACH_IN_ROW(at, row, width) squares += double(source[at] - mean) * (source[at] - mean);
    scale = 1 / sqrt(warp_sum(squares) / width + epsilon);
  }

  __device__ float operator()(float value) const { return (value - mean) * scale; }
};

KERNEL normalize(int rows, int width, float epsilon, const float *source, float *result) {
  EACH_ROW(row, rows) {
    Normalizer normal(source, row, width, epsilon);
    EACH_IN_ROW(at, row, width) result[at] = normal(source[at]);
  }
}

KERNEL normalize_backward(int rows, int width, float epsilon, const float *source,
                          const float *gradient, float *result) {
  EACH_ROW(row, rows) {
    Normalizer normal(source, row, width, epsilon);
    double sum = 0, product = 0;
    EACH_IN_ROW(at, row, width) {
      sum += gradient[at];
      product += double(gradient[at]) * normal(source[at]);
    }
    float mean = warp_sum(sum) / width;
    float along = warp_sum(product) / width;
    EACH_IN_ROW(at, row, width) {
      result[at] = (gradient[at] - mean - normal(source[at]) * along) * normal.scale;
    }
  }
}

// Training.

// Each target has `spread` adjacent scores: one, a row of classes, or one for each level.
KERNEL loss(int size, int spread, Loss kind, const float *levels, const float *scores,
            const float *targets, const float *weights, float scale, float *gradient,
            double *sums) {
  double total = 0;
  EACH(at, size) {
    float score = scores[at], target = targets[at / spread], error = score - target;
    float weight = weights ? weights[at / spread] : 1;
    float cost, slope;
    switch (kind) {
      case Loss::MSE:
        slope = 2 * error;
        cost = error * error;
        break;
      case Loss::MAE:
        slope = (error > 0) - (error < 0);
        cost = fabsf(error);
        break;
      case Loss::HUBER:
        slope = fmaxf(-1, fminf(1, error));
        cost = slope * (error - 0.5f * slope);
        break;
      case Loss::CROSS_ENTROPY: {
        bool picked = weight != 0 && at % spread == int(target);
        slope = picked ? -1 : 0;
        cost = picked ? -score : 0;
        // A kernel cannot raise an error, so a class that does not exist spoils the loss.
        if (weight != 0 && !(target >= 0 && target < spread)) cost = nanf("");
        break;
      }
      case Loss::BINARY_CROSS_ENTROPY:
        slope = (1 - target) * sigmoid(score) - target * sigmoid(-score);
        cost = (1 - target) * softplus(score) + target * softplus(-score);
        break;
      default:
        slope = ((error > 0) - levels[at % spread]) / spread;
        cost = slope * error;
    }
    gradient[at] = slope * weight * scale;
    total += double(cost) * weight;
  }
  report(total, sums);
}

KERNEL sum_of_squares(int size, const float *source, double *sums) {
  double total = 0;
  EACH(at, size) total += double(source[at]) * source[at];
  report(total, sums);
}

// Each average keeps one share of itself and takes another. With no squares, this is SGD.
KERNEL update(int size, const float *gradient, float clip, float *means, float mean_keep,
              float mean_take, float *squares, float square_keep, float square_take,
              float root_scale, float epsilon, float *values, float value_keep, float rate) {
  EACH(at, size) {
    float slope = clip * gradient[at];
    float step = means[at] = mean_keep * means[at] + mean_take * slope;
    if (squares) {
      squares[at] = square_keep * squares[at] + square_take * slope * slope;
      step /= sqrtf(squares[at]) * root_scale + epsilon;
    }
    values[at] = value_keep * values[at] - rate * step;
  }
}
