// The operations on tensors that cuDNN and cuBLAS lack. Kernels.java says what each means.

// With a warp for each row.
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

// A block's part of some arrays, so that one launch serves any number of them. Chunks.java lays
// the table out. It lies in host memory, so the block reads its entry once.
struct Chunk {
  float *arrays[4];
  int size;

  __device__ explicit Chunk(const size_t *table) {
    __shared__ size_t entry[5];
    if (threadIdx.x < 5) entry[threadIdx.x] = table[5 * blockIdx.x + threadIdx.x];
    __syncthreads();
    for (int at = 0; at < 4; at++) arrays[at] = reinterpret_cast<float *>(entry[at]);
    size = int(entry[4]);
  }
};

#define EACH_IN_CHUNK(at, chunk) for (int at = threadIdx.x; at < chunk.size; at += blockDim.x)

// Moving rows.

// Copies the first array to the second, or zeros for null. Either may lie in host memory, so a
// thread starts several reads before it waits for one.
KERNEL copy(const size_t *table) {
  constexpr int READS = 8;
  Chunk chunk(table);
  const float *source = chunk.arrays[0];
  for (int first = threadIdx.x; first < chunk.size; first += READS * blockDim.x) {
    float values[READS];
    for (int read = 0; read < READS; read++) {
      int at = first + read * blockDim.x;
      values[read] = source && at < chunk.size ? source[at] : 0.0f;
    }
    for (int read = 0; read < READS; read++) {
      int at = first + read * blockDim.x;
      if (at < chunk.size) chunk.arrays[1][at] = values[read];
    }
  }
}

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

KERNEL gather_columns(int size, int width, const float *source, int source_width, const int *index,
                      float *result) {
  EACH(at, size) result[at] = source[at / width * source_width + index[at % width]];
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
    double sum = result[group.target];
    for (const int *row = group.first; row < group.end; row++) {
      sum += source[*row * width + group.column];
    }
    result[group.target] = float(sum);
  }
}

// Here a group's members are columns.
KERNEL scatter_columns(int size, int groups, const int *table, const float *source,
                       int source_width, float *result, int result_width) {
  EACH(at, size) {
    Group group(table, at % groups, 1);
    double sum = 0;
    for (const int *column = group.first; column < group.end; column++) {
      sum += source[at / groups * source_width + *column];
    }
    result[at / groups * result_width + group.target] = float(sum);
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

// The source is repeated to the result's size.
KERNEL add(int size, int source_size, const float *source, float *result) {
  EACH(at, size) result[at] += source[at % source_size];
}

KERNEL matmul_each(int size, int height, int depth, int width, const float *left,
                   int transpose_left, const float *right, int transpose_right, float *result) {
  EACH(at, size) {
    int item = at / (height * width), row = at / width % height, column = at % width;
    const float *one = left + item * height * depth, *other = right + item * depth * width;
    float sum = 0;
    for (int k = 0; k < depth; k++) {
      sum += one[transpose_left ? k * height + row : row * depth + k] *
             other[transpose_right ? column * depth + k : k * width + column];
    }
    result[at] = sum;
  }
}

// What to subtract before an exponential. If all terms are minus infinity, that would give NaN.
__device__ float shift_of(float top) { return top < -3.4e38f ? 0.0f : top; }

KERNEL log_matmul(int size, int depth, int width, int maximum, const float *source,
                  const float *matrix, float *result) {
  EACH(at, size) {
    const float *row = source + at / width * depth, *column = matrix + at % width;
    float top = row[0] + column[0], sum = 0;
    for (int k = 1; k < depth; k++) {
      float term = row[k] + column[k * width];
      if (term > top || term != term) top = term;
    }
    for (int k = 0; k < depth && !maximum; k++) {
      sum += expf(row[k] + column[k * width] - shift_of(top));
    }
    result[at] = maximum ? top : shift_of(top) + logf(sum);
  }
}

// The first threads each have a value of the source, and the others one of the matrix.
KERNEL log_matmul_backward(int size, int rows, int depth, int width, const float *source,
                           const float *matrix, const float *output, const float *gradient,
                           float *matrix_sum, float *result) {
  EACH(at, size) {
    int place = at - rows * depth, k = place < 0 ? at % depth : place / width;
    double sum = 0;
    for (int other = 0; other < (place < 0 ? width : rows); other++) {
      int row = place < 0 ? at / depth : other, column = place < 0 ? other : place % width;
      float term = source[row * depth + k] + matrix[k * width + column];
      float slope = gradient[row * width + column];
      if (slope != 0) sum += slope * expf(term - shift_of(output[row * width + column]));
    }
    if (place < 0) {
      result[at] = float(sum);
    } else {
      matrix_sum[place] += float(sum);
    }
  }
}

// Adds each row's sum to its value of the result.
KERNEL sum_each_row(int rows, int width, const float *source, float *result) {
  EACH_ROW(row, rows) {
    double sum = 0;
    EACH_IN_ROW(at, row, width) sum += source[at];
    sum = warp_sum(sum);
    if (THREAD % 32 == 0) result[row] += float(sum);
  }
}

// Adds each column's sum to its value of the result. A block takes eight columns, which is the
// least that memory delivers at once.
KERNEL sum_each_column(int rows, int width, const float *source, float *result) {
  __shared__ double sums[1024];
  int column = 8 * blockIdx.x + threadIdx.x % 8;
  double sum = 0;
  if (column < width) {
    for (int row = threadIdx.x / 8; row < rows; row += blockDim.x / 8) {
      sum += source[row * width + column];
    }
  }
  sums[threadIdx.x] = sum;
  for (unsigned half = blockDim.x / 2; half >= 8; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x < 8 && column < width) result[column] += float(sums[threadIdx.x]);
}

// Takes one more term of a long sum, and leaves the sum so far in its place.
KERNEL add_term(int size, int earlier_terms, double *sums, float *term) {
  EACH(at, size) term[at] = float(sums[at] = (earlier_terms ? sums[at] : 0) + term[at]);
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

// Functions of each row.

KERNEL reduce(int rows, int width, int maximum, const float *source, float *result) {
  EACH_ROW(row, rows) {
    float top = source[row * width];
    double sum = 0;  // For a maximum, it counts what is not a number.
    EACH_IN_ROW(at, row, width) {
      top = fmaxf(top, source[at]);
      sum += maximum ? source[at] != source[at] : source[at];
    }
    top = warp_maximum(top), sum = warp_sum(sum);
    if (THREAD % 32 == 0) result[row] = !maximum ? float(sum) : sum > 0 ? nanf("") : top;
  }
}

KERNEL cumsum(int rows, int width, int reversed, const float *source, float *result) {
  EACH(row, rows) {
    double sum = 0;
    for (int done = 0; done < width; done++) {
      int at = row * width + (reversed ? width - 1 - done : done);
      result[at] = float(sum += source[at]);
    }
  }
}

// Each value counts those that come before it.
KERNEL sort(int size, int width, const float *source, const float *gradient, float *result) {
  EACH(at, size) {
    int start = at - at % width, place = start;
    float x = source[at];
    for (int other = start; other < start + width; other++) {
      float y = source[other];
      bool ties = x == y || (x != x && y != y);
      place += ties ? other < at : y < x || x != x;
    }
    if (gradient) {
      result[at] = gradient[place];
    } else {
      result[place] = x;
    }
  }
}

KERNEL softmax(int rows, int width, int logarithm, const float *source, float *result) {
  EACH_ROW(row, rows) {
    float top = source[row * width];
    EACH_IN_ROW(at, row, width) top = fmaxf(top, source[at]);
    top = warp_maximum(top);
    double part = 0;
    EACH_IN_ROW(at, row, width) part += expf(source[at] - top);
    float sum = warp_sum(part);
    EACH_IN_ROW(at, row, width) {
      float shifted = source[at] - top;
      result[at] = logarithm ? shifted - logf(sum) : expf(shifted) / sum;
    }
  }
}

KERNEL softmax_backward(int rows, int width, int logarithm, const float *output,
                        const float *gradient, float *result) {
  bool plain = !logarithm;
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
