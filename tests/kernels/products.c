#include "check.h"

Format draw_format(void) {
  has_amx = checked_kernels.lanes == 16 && draw(0, 1);
  return draw(0, 2) ? IN_FLOAT32 : IN_BFLOAT16;
}

static double rounded_to(Format format, double value) {
  if (format == IN_FLOAT32) return value;
  int exponent;
  double fraction = frexp((float)value, &exponent);
  return ldexp(rint(fraction * 256), exponent - 8);
}

static float *pack_columns(Format format, Size depth, Size gates, Size width, Size columns,
                           Strided source) {
  Pack *self = command(format == IN_FLOAT32 ? PACK : PACK_PAIRS, sizeof *self);
  Size words = format == IN_FLOAT32 ? depth : (depth + 31) / 32 * 16, lanes = checked_kernels.lanes;
  float *packed = blank(words * columns + (columns % lanes ? lanes : 0));
  *self = (Pack){self->command, depth, gates, width, columns, source, packed};
  run(self);
  return packed;
}

float *pack(Format format, Size depth, Size gates, Size width, Strided source) {
  Size lanes = checked_kernels.lanes, padded = (width + lanes - 1) / lanes * lanes;
  return pack_columns(format, depth, gates, width, gates * padded, source);
}

static Strided draw_matrix(Size rows, Size columns, float spread) {
  const float *values = randoms(rows * columns, spread);
  return draw(0, 1) ? (Strided){values, columns, 1} : (Strided){values, 1, rows};
}

static double dot(Format format, Strided left, Strided right, Size row, Size column, Size depth) {
  double sum = 0;
  for (Size k = 0; k < depth; k++) {
    sum += rounded_to(format, left.at[row * left.row + k * left.column]) *
           rounded_to(format, right.at[k * right.row + column * right.column]);
  }
  return sum;
}

static void check_project(Size rows, Size depth, Size width) {
  Strided left = {randoms(rows * depth, 1), depth, 1};
  Strided right = draw_matrix(depth, width, 1 / sqrt(depth));
  float *bias = draw(0, 1) ? randoms(width, 1) : 0, *result = randoms(rows * width, 1);
  double *before = widened(result, rows * width);
  Format format = draw_format();
  Project *self = command(PROJECT, sizeof *self);
  *self =
      (Project){self->command, rows, depth, width, draw(0, 1), left.at, 0, bias, result, format};
  self->packed = format == IN_FLOAT32 ? pack_columns(format, depth, 1, width, width, right)
                                      : pack(format, depth, 1, width, right);
  run(self);
  for (Size at = 0; at < rows * width; at++) {
    double rest = (bias ? bias[at % width] : 0) + (self->adds ? before[at] : 0);
    expect("project", result[at], dot(format, left, right, at / width, at % width, depth) + rest,
           1e-5);
  }
}

static void check_matmul(Size rows, Size depth, Size width) {
  Matmul *self = command(MATMUL, sizeof *self);
  *self = (Matmul){self->command, rows, depth, width, {0}, {0}, blank(rows * width), draw_format()};
  self->left = draw_matrix(rows, depth, 1);
  self->right = draw_matrix(depth, width, 1 / sqrt(depth));
  run(self);
  for (Size at = 0; at < rows * width; at++) {
    expect("matmul", self->result[at],
           dot(self->format, self->left, self->right, at / width, at % width, depth), 1e-5);
  }
}

static void check_matmul_each(Size rows, Size depth, Size width) {
  Size count = draw(0, 4);
  MatmulEach *self = command(MATMUL_EACH, sizeof *self);
  const float *one = randoms(count * rows * depth, 1);
  const float *other = randoms(count * depth * width, 1 / sqrt(depth));
  Strided left = draw(0, 1) ? (Strided){one, depth, 1} : (Strided){one, 1, rows};
  Strided right = draw(0, 1) ? (Strided){other, width, 1} : (Strided){other, 1, depth};
  float *result = blank(count * rows * width);
  *self = (MatmulEach){{self->first.command, rows, depth, width, left, right, result, IN_FLOAT32},
                       count};
  run(self);
  for (Size item = 0; item < count; item++, left.at += rows * depth, right.at += depth * width) {
    for (Size at = 0; at < rows * width; at++) {
      expect("matmul_each", *result++, dot(IN_FLOAT32, left, right, at / width, at % width, depth),
             1e-5);
    }
  }
}

// The ends of the range: the largest values stay finite, and what is not finite stays so.
static void check_bfloat16_limits(void) {
  uint32_t given[] = {0x7F7FFFFF, 0xFF7F8000, 0x7F800000, 0x7F800001,
                      0xFFFFFFFF, 0x3F808000, 0x3F818000};
  float expected[] = {0x1.FEp127f, -0x1.FEp127f, INFINITY, NAN, NAN, 1, 1 + 0x1p-6f}, one = 1;
  for (int turn = 0; turn < 2; turn++) {
    Strided many = {(float *)given, 1, 1}, single = {&one, 1, 1};
    Matmul *self = command(MATMUL, sizeof *self);
    *self = turn ? (Matmul){self->command, 7, 1, 1, many, single, blank(7), IN_BFLOAT16}
                 : (Matmul){self->command, 1, 1, 7, single, many, blank(7), IN_BFLOAT16};
    run(self);
    for (int at = 0; at < 7; at++) {
      float found = self->result[at];
      expect("a limit of bfloat16", isnan(expected[at]) ? !!isnan(found) : found == expected[at], 1,
             0);
    }
  }
}

void check_products(void) {
  // Now and then one size is past a limit at which the kernels work in blocks.
  Size large = draw(0, 11), rows = draw(1, 20), depth = draw_width(), width = draw_width();
  if (large == 8) check_bfloat16_limits();
  check_matmul_each(rows, large == 7 ? draw(250, 600) : depth, width);
  check_project(large == 0 ? draw(200, 700) : rows - 1, large <= 1 ? draw(250, 600) : depth,
                large == 2 ? draw(200, 600) : width);
  check_matmul(large == 3   ? draw(1024, 1100)
               : large == 4 ? 3
                            : rows,
               large == 4   ? draw(16000, 40000)
               : large == 5 ? draw(250, 600)
                            : depth,
               large == 4   ? 5
               : large == 6 ? draw(760, 900)
                            : width);
}

void check_log_matmul(void) {
  Size rows = draw(0, 5), depth = draw_width(), width = draw_width();
  float *source = randoms(rows * depth, 200), *matrix = randoms(depth * width, 3);
  for (Size at = 0; at < depth * width; at++) matrix[at] = draw(0, 2) ? matrix[at] : -INFINITY;
  float *output = blank(rows * width), *slope = randoms(rows * width, 1);
  float *d_source = blank(rows * depth), *d_matrix = randoms(depth * width, 1);
  double *sums = widened(d_matrix, depth * width), *shares = bytes(8 * rows * depth);
  LogMatmul *self = command(LOG_MATMUL, sizeof *self);
  *self =
      (LogMatmul){self->command, rows, depth, width, draw(0, 1), source, matrix, 0, 0, output, 0};
  run(self);
  for (Size at = 0; at < rows * width; at++) {
    double total = 0;
    for (Size k = 0; k < depth; k++) {
      double term = exp((double)source[at / width * depth + k] + matrix[k * width + at % width]);
      total = self->maximum ? fmax(total, term) : total + term;
    }
    expect("log_matmul", total ? output[at] : output[at] == -INFINITY, total ? log(total) : 1,
           1e-5);
    for (Size k = 0; k < depth && total; k++) {
      Size row = at / width * depth + k, column = k * width + at % width;
      double share = slope[at] * exp((double)source[row] + matrix[column]) / total;
      shares[row] += share, sums[column] += share;
    }
  }
  if (self->maximum) return;
  self->output = output, self->gradient = slope, self->result = d_source, self->d_matrix = d_matrix;
  run(self);
  // Scores near 200 are rounded to 1e-5, and each share inherits that.
  for (Size at = 0; at < rows * depth; at++) expect("its source", d_source[at], shares[at], 2e-4);
  for (Size at = 0; at < depth * width; at++) expect("its matrix", d_matrix[at], sums[at], 2e-4);
}
