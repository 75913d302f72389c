// The kernels that copy, group and sum rows, and those that work on whole rows.
#include "check.h"

static void check_copies(Size rows, Size width) {
  Copy *copy = command(COPY, sizeof *copy);
  Size from = width + draw(0, 1), to = width + draw(0, 1);
  *copy = (Copy){copy->command, rows, width, randoms(rows * from, 1), from, blank(rows * to), to};
  run(copy);
  for (Size at = 0; at < rows * width; at++) {
    Size row = at / width, column = at % width;
    expect("copy", copy->result[row * to + column], copy->source[row * from + column], 0);
  }
  Fill *fill = command(draw(0, 1) ? FILL : CLEAR, sizeof *fill + width * sizeof(float));
  *fill = (Fill){fill->command, blank(width), width};
  memcpy(fill->values, copy->source, width * sizeof(float));
  run(fill);
  for (Size at = 0; at < width; at++) {
    expect("fill", fill->result[at], fill->command.kind == FILL ? copy->source[at] : 0, 0);
  }
}

static void check_indexed(Kind kind, Size rows, Size width) {
  Size groups = draw(1, 6);
  Indexed *self = command(kind, sizeof *self + rows * sizeof(int32_t));
  bool gathers = kind == GATHER, backward = kind == MAXIMUM_BACKWARD;
  const float *source = randoms((gathers ? groups : rows) * width, 1);
  Size size = (gathers || backward ? rows : groups) * width;
  float *result = randoms(size, 1), *output = blank(groups * width);
  *self = (Indexed){self->command, rows, width, groups, source, output, 0, result};
  self->gradient = randoms(groups * width, 1);
  double *expected = widened(result, size);
  for (Size row = 0; row < rows; row++) self->index[row] = draw(backward ? 0 : -1, groups - 1);
  for (Size at = 0; !gathers && at < rows * width; at++) {
    Size place = self->index[at / width] * width + at % width;
    if (place >= 0) output[place] = fmax(output[place], source[at]);
    if (place >= 0 && kind == SCATTER) expected[place] += source[at];
  }
  run(self);
  char *claimed = bytes(groups * width);
  for (Size at = 0; at < size; at++) {
    Size place = gathers || backward ? self->index[at / width] * width + at % width : at;
    if (gathers) expected[at] = place < 0 ? 0 : source[place];
    if (kind == MAXIMUM) expected[at] = isnan(output[at]) ? 0 : output[at];
    if (backward) {
      expected[at] = source[at] == output[place] && !claimed[place]++ ? self->gradient[place] : 0;
    }
    expect("an indexed kernel", result[at], expected[at], 1e-7);
  }
}

static void check_dropout(Size rows, Size width) {
  Dropout *self = command(DROPOUT, sizeof *self + rows * sizeof(uint64_t));
  *self = (Dropout){self->command, rows, width, 1 << 23, 2, randoms(rows * width, 1), 0};
  self->result = blank(rows * width);
  for (Size row = 0; row < rows; row++) self->keys[row] = draw(0, 1 << 30) * UINT64_C(0x1234567891);
  run(self);
  for (Size at = 0; at < rows * width; at++) {
    uint64_t key = self->keys[at / width];
    uint32_t bits = key + at % width * 0x9E3779B9u;
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13) ^ (uint32_t)(key >> 32)) * 0xC2B2AE35u;
    expect("dropout", self->result[at], bits >> 31 ? 2 * self->source[at] : 0, 0);
  }
}

static Rowwise *rowwise(Kind kind, Size rows, Size width, double option, const float *source,
                        float *result) {
  Rowwise *self = command(kind, sizeof *self);
  *self = (Rowwise){self->command, rows, width, option, source, randoms(rows * width, 1), result};
  run(self);
  return self;
}

static void check_sums(Size rows, Size width) {
  float *source = randoms(rows * width, 1 / sqrt(rows));
  float *down = randoms(width, 1), *across = randoms(rows, 1);
  double *columns = widened(down, width), *sums = widened(across, rows), expected = 3, found = 3;
  Total *total = command(TOTAL, sizeof *total);
  *total = (Total){total->command, rows * width, draw(0, 1), source, &found};
  run(total);
  rowwise(SUM_ROWS, rows, width, 0, source, down);
  rowwise(SUM_COLUMNS, rows, width, 0, source, across);
  for (Size at = 0; at < rows * width; at++) {
    columns[at % width] += source[at];
    sums[at / width] += source[at];
    expected += pow(source[at], 1 + total->squares);
  }
  for (Size at = 0; at < width; at++) expect("sum of rows", down[at], columns[at], 2e-6);
  for (Size at = 0; at < rows; at++) expect("sum of columns", across[at], sums[at], 2e-7);
  expect("total", found, expected, 1e-11);
}

static void check_softmax(Size rows, Size width) {
  bool logarithm = draw(0, 1);
  float *x = randoms(rows * width, 8), *y = blank(rows * width), *slopes = blank(rows * width);
  rowwise(SOFTMAX, rows, width, logarithm, x, y);
  const float *given = rowwise(SOFTMAX_BACKWARD, rows, width, logarithm, y, slopes)->gradient;
  for (Size start = 0; start < rows * width; start += width) {
    double sum = 0, along = 0;
    for (Size at = start; at < start + width; at++) sum += exp(x[at]);
    for (Size at = start; at < start + width; at++) {
      along += given[at] * (logarithm ? 1 : exp(x[at]) / sum);
    }
    for (Size at = start; at < start + width; at++) {
      double share = exp(x[at]) / sum;
      expect("softmax", y[at], logarithm ? log(share) : share, 2e-6);
      expect("softmax's gradient", slopes[at],
             logarithm ? given[at] - share * along : share * (given[at] - along), 1e-5);
    }
  }
}

static void check_normalize(Size rows, Size width) {
  float *x = randoms(rows * width, 2), *y = blank(rows * width), *slopes = blank(rows * width);
  rowwise(NORMALIZE, rows, width, 0.1, x, y);
  const float *given = rowwise(NORMALIZE_BACKWARD, rows, width, 0.1, x, slopes)->gradient;
  for (Size start = 0; start < rows * width; start += width) {
    double mean = 0, square = 0, given_mean = 0, along = 0;
    for (Size at = start; at < start + width; at++) {
      mean += (double)x[at] / width, square += (double)x[at] * x[at] / width;
      given_mean += given[at] / width, along += given[at] * y[at] / width;
    }
    double scale = 1 / sqrt(square - mean * mean + 0.1);
    for (Size at = start; at < start + width; at++) {
      expect("normalize", y[at], (x[at] - mean) * scale, 2e-6);
      expect("normalize's gradient", slopes[at], (given[at] - given_mean - y[at] * along) * scale,
             1e-5);
    }
  }
}

static void check_classes(Size rows, Size width) {
  float *classes = blank(rows), *weights = draw(0, 1) ? blank(rows) : 0;
  double found = 0, expected = 0;
  PickClasses *self = command(PICK_CLASSES, sizeof *self);
  *self = (PickClasses){self->command, rows,    width, 0.5,   randoms(rows * width, 3),
                        classes,       weights, 0,     &found};
  self->gradient = blank(rows * width);
  for (Size row = 0; row < rows; row++) {
    if (weights) weights[row] = draw(0, 2);
    if (!weights || weights[row]) classes[row] = draw(0, width - 1);
  }
  run(self);
  for (Size at = 0; at < rows * width; at++) {
    double weight = at % width != classes[at / width] ? 0 : weights ? weights[at / width] : 1;
    expected -= weight * self->scores[at];
    expect("cross entropy's gradient", self->gradient[at], -0.5 * weight, 0);
  }
  expect("cross entropy", found, expected, 1e-11);
}

static void check_columns(Size rows, Size width) {
  Size named = draw_width();
  for (Kind kind = GATHER_COLUMNS; kind <= SCATTER_COLUMNS; kind++) {
    bool gathers = kind == GATHER_COLUMNS;
    Size size = rows * (gathers ? width : named);
    const float *source = randoms(rows * (gathers ? named : width), 1);
    Indexed *self = command(kind, sizeof *self + width * sizeof(int32_t));
    *self = (Indexed){self->command, rows, width, named, source, 0, 0, blank(size)};
    for (Size at = 0; at < width; at++) self->index[at] = draw(0, named - 1);
    run(self);
    double *expected = bytes(size * sizeof(double));
    for (Size at = 0; at < rows * width; at++) {
      Size place = at / width * named + self->index[at % width];
      expected[gathers ? at : place] += source[gathers ? place : at];
    }
    for (Size at = 0; at < size; at++) expect("columns", self->result[at], expected[at], 1e-7);
  }
}

static void check_along_rows(Size rows, Size width) {
  Size size = rows * width, other = draw(0, 1);
  float *x = randoms(size, 1), *reduced = blank(rows), *running = blank(size);
  float *sorted = blank(size), *back = blank(size);
  for (Size at = 0; at < size; at += 3) x[at] = roundf(x[at]);  // Some tie.
  rowwise(REDUCE, rows, width, other, x, reduced);
  rowwise(CUMSUM, rows, width, other, x, running);
  Rowwise *sort = rowwise(SORT, rows, width, 0, x, back);
  const float *given = sort->gradient;
  sort->gradient = 0, sort->result = sorted;
  run(sort);
  for (Size at = 0; at < size; at++) {
    Size start = at - at % width, place = start;
    double sum = 0, top = -1, so_far = 0;
    for (Size k = start; k < start + width; k++) {
      sum += x[k], top = fmax(top, x[k]);
      so_far += (other ? k >= at : k <= at) ? x[k] : 0;
      place += x[k] < x[at] || (x[k] == x[at] && k < at);
    }
    expect("reduce", reduced[at / width], other ? top : sum, 1e-7);
    expect("cumsum", running[at], so_far, 1e-7);
    expect("sort", sorted[place], x[at], 0);
    expect("sort's gradient", back[at], given[place], 0);
  }
}

void check_rows(void) {
  Size rows = draw(1, 12), width = draw_width();
  check_copies(rows, width);
  Kind indexed[] = {GATHER, SCATTER, MAXIMUM, MAXIMUM_BACKWARD};
  for (int at = 0; at < 4; at++) check_indexed(indexed[at], rows, width);
  check_columns(rows, width);
  check_along_rows(rows, width);
  check_dropout(rows, width);
  check_sums(draw(0, 9) ? rows : draw(2000, 5000), width);
  check_softmax(rows, width);
  check_normalize(rows, width);
  check_classes(rows, width);
}
