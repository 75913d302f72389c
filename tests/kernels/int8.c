#include "check.h"

// Whole numbers that fit in bytes, times powers of 2, so that rounding them changes nothing.
static float *exact_rows(Size rows, Size depth) {
  float *values = blank(rows * depth);
  for (Size row = 0; row < rows; row++) {
    Size zero = draw(0, 255), lowest = draw(0, depth - 2), shift = draw(5, 9);
    for (Size k = 0; k < depth; k++) {
      Size code = k == lowest ? 0 : k == lowest + 1 ? 255 : draw(0, 255);
      values[row * depth + k] = ldexp(code - zero, -shift);
    }
  }
  return values;
}

static float *exact_weights(Size width, Size depth) {
  float *values = blank(width * depth);
  for (Size column = 0; column < width; column++) {
    Size shift = draw(11, 14);
    for (Size k = 0; k < depth; k++) {
      values[column * depth + k] = ldexp(k == 0 ? -127 : k == 1 ? 0 : draw(-63, 63), -shift);
    }
  }
  return values;
}

void check_int8(void) {
#ifdef __aarch64__
  has_byte_dots = draw(0, 1);
#endif
  Size large = draw(0, 7), lanes = checked_kernels.lanes;
  Size rows = large == 0 ? draw(190, 400) : draw(0, 20), depth = draw_width() + 1;
  Size width = large == 1 ? draw(200, 600) : draw_width();
  Size columns = (width + lanes - 1) / lanes * lanes;
  float *left = exact_rows(rows, depth), *weights = exact_weights(width, depth);
  float *packed = blank(((depth + 3) / 4 + 2) * columns);
  Pack *pack = command(QUANTIZE, sizeof *pack);
  *pack = (Pack){pack->command, depth, 1, width, columns, {weights, 1, depth}, packed};
  run(pack);
  float *bias = draw(0, 1) ? randoms(width, 1) : 0, *result = randoms(rows * width, 1);
  double *before = widened(result, rows * width);
  Project *self = command(PROJECT, sizeof *self);
  *self =
      (Project){self->command, rows, depth, width, draw(0, 1), left, packed, bias, result, IN_INT8};
  run(self);
  for (Size at = 0; at < rows * width; at++) {
    double sum = (bias ? bias[at % width] : 0) + (self->adds ? before[at] : 0);
    for (Size k = 0; k < depth; k++) {
      sum += (double)left[at / width * depth + k] * weights[at % width * depth + k];
    }
    expect("int8", result[at], sum, 1e-5);
  }
}
