#include "check.h"

static float *pack_columns(Size depth, Size gates, Size width, Size columns, Strided source) {
  Pack *self = command(PACK, sizeof *self);
  float *packed =
      blank(depth * columns + (columns % checked_kernels.lanes ? checked_kernels.lanes : 0));
  *self = (Pack){self->command, depth, gates, width, columns, source, packed};
  run(self);
  return packed;
}

float *pack(Size depth, Size gates, Size width, Strided source) {
  Size lanes = checked_kernels.lanes;
  return pack_columns(depth, gates, width, gates * ((width + lanes - 1) / lanes * lanes), source);
}

static Strided draw_matrix(Size rows, Size columns, float spread) {
  const float *values = randoms(rows * columns, spread);
  return draw(0, 1) ? (Strided){values, columns, 1} : (Strided){values, 1, rows};
}

static double dot(Strided left, Strided right, Size row, Size column, Size depth) {
  double sum = 0;
  for (Size k = 0; k < depth; k++) {
    sum += (double)left.at[row * left.row + k * left.column] *
           right.at[k * right.row + column * right.column];
  }
  return sum;
}

static void check_project(Size rows, Size depth, Size width) {
  Strided left = {randoms(rows * depth, 1), depth, 1};
  Strided right = draw_matrix(depth, width, 1 / sqrt(depth));
  float *bias = draw(0, 1) ? randoms(width, 1) : 0, *result = randoms(rows * width, 1);
  double *before = widened(result, rows * width);
  Project *self = command(PROJECT, sizeof *self);
  *self = (Project){self->command, rows, depth, width, draw(0, 1), left.at, 0, bias, result};
  self->packed = pack_columns(depth, 1, width, width, right);
  run(self);
  for (Size at = 0; at < rows * width; at++) {
    double rest = (bias ? bias[at % width] : 0) + (self->adds ? before[at] : 0);
    expect("project", result[at], dot(left, right, at / width, at % width, depth) + rest, 1e-5);
  }
}

static void check_matmul(Size rows, Size depth, Size width) {
  Matmul *self = command(MATMUL, sizeof *self);
  *self = (Matmul){self->command, rows, depth, width, {0}, {0}, blank(rows * width)};
  self->left = draw_matrix(rows, depth, 1);
  self->right = draw_matrix(depth, width, 1 / sqrt(depth));
  run(self);
  for (Size at = 0; at < rows * width; at++) {
    expect("matmul", self->result[at], dot(self->left, self->right, at / width, at % width, depth),
           1e-5);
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
  *self = (MatmulEach){{self->first.command, rows, depth, width, left, right, result}, count};
  run(self);
  for (Size item = 0; item < count; item++, left.at += rows * depth, right.at += depth * width) {
    for (Size at = 0; at < rows * width; at++) {
      expect("matmul_each", *result++, dot(left, right, at / width, at % width, depth), 1e-5);
    }
  }
}

void check_products(void) {
  // Now and then one size is past a limit at which the kernels work in blocks.
  Size large = draw(0, 11), rows = draw(1, 20), depth = draw_width(), width = draw_width();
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
