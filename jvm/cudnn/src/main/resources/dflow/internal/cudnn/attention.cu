// Scaled dot-product attention, with a warp for each head of each query or key. No weight is
// stored, so memory grows with the length alone. Attention.java lays the tables out.

// For a query, the keys that it sees; for a key, the queries that see it.
struct Seen {
  int first, end;
};

// Heads are adjacent runs of columns, so each head of each row is a short row of its own.
__device__ float dot(const float *left, int one, const float *right, int other, int width) {
  double sum = 0;
  for (int at = THREAD % 32; at < width; at += 32) {
    sum += left[one * width + at] * right[other * width + at];
  }
  return float(warp_sum(sum));
}

// Row `to` of the result becomes `kept` times itself, plus `share` times row `from` of the source.
__device__ void blend(float *result, int to, float kept, const float *source, int from, float share,
                      int width) {
  for (int at = THREAD % 32; at < width; at += 32) {
    result[to * width + at] = kept * result[to * width + at] + share * source[from * width + at];
  }
}

#define EACH_SEEN(other, row, heads, table)                        \
  for (int other = table[row / heads].first * heads + row % heads; \
       other < table[row / heads].end * heads; other += heads)

// A softmax that takes its scores one by one.
struct Softmax {
  float top = 0, kept = 0, share = 0;
  double sum = 0;

  // Sets the factors that turn the weighted mean so far into the next.
  __device__ void take(float score) {
    float next = sum == 0 || score > top ? score : top;
    double before = sum == 0 ? 0 : sum * expf(top - next), term = expf(score - next);
    top = next, sum = before + term;
    kept = float(before / sum), share = float(term / sum);
  }
};

KERNEL attend(int rows, int heads, int depth, int width, const int *table, const float *queries,
              const float *keys, const float *values, const float *present, float *result) {
  const Seen *seen = reinterpret_cast<const Seen *>(table);
  float scale = 1 / sqrtf(depth);
  EACH_ROW(row, rows) {
    EACH_IN_ROW(at, row, width) result[at] = 0;
    Softmax softmax;
    EACH_SEEN(key, row, heads, seen) {
      if (present && present[key / heads] == 0) continue;
      softmax.take(scale * dot(queries, row, keys, key, depth));
      blend(result, row, softmax.kept, values, key, softmax.share, width);
    }
  }
}

// Fills the queries' gradient. For the next kernel, it notes each query's largest score, its sum of
// exponentials, and the weighted mean of its weights' gradients.
KERNEL attend_queries(int rows, int heads, int depth, int width, const int *table,
                      const float *queries, const float *keys, const float *values,
                      const float *present, const float *gradient, float *notes, float *result) {
  const Seen *seen = reinterpret_cast<const Seen *>(table);
  float scale = 1 / sqrtf(depth);
  EACH_ROW(row, rows) {
    EACH_IN_ROW(at, row, depth) result[at] = 0;
    Softmax softmax;
    float mean = 0;
    EACH_SEEN(key, row, heads, seen) {
      if (present && present[key / heads] == 0) continue;
      softmax.take(scale * dot(queries, row, keys, key, depth));
      mean = softmax.kept * mean + softmax.share * dot(gradient, row, values, key, width);
    }
    float sum = float(softmax.sum);
    EACH_SEEN(key, row, heads, seen) {
      if (present && present[key / heads] == 0) continue;
      float weight = expf(scale * dot(queries, row, keys, key, depth) - softmax.top) / sum;
      float slope = scale * weight * (dot(gradient, row, values, key, width) - mean);
      blend(result, row, 1, keys, key, slope, depth);
    }
    if (THREAD % 32 == 0) {
      notes[3 * size_t(row)] = softmax.top;
      notes[3 * size_t(row) + 1] = sum;
      notes[3 * size_t(row) + 2] = mean;
    }
  }
}

KERNEL attend_keys(int rows, int heads, int depth, int width, const int *table,
                   const float *queries, const float *keys, const float *values,
                   const float *present, const float *gradient, const float *notes, float *key_sum,
                   float *value_sum) {
  const Seen *seen = reinterpret_cast<const Seen *>(table);
  float scale = 1 / sqrtf(depth);
  EACH_ROW(row, rows) {
    if (present && present[row / heads] == 0) continue;
    EACH_SEEN(query, row, heads, seen) {
      const float *note = notes + 3 * size_t(query);
      float weight = expf(scale * dot(queries, query, keys, row, depth) - note[0]) / note[1];
      float slope = scale * weight * (dot(gradient, query, values, row, width) - note[2]);
      blend(key_sum, row, 1, queries, query, slope, depth);
      blend(value_sum, row, 1, gradient, query, weight, width);
    }
  }
}
