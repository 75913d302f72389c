// Rounds the factors of a product to 8 bits.
//
// Each column of the weights is a scale times signed bytes. A word holds four of a column's bytes,
// and the words lie as the floats of a packed matrix do. After them come a row of the scales, and a
// row of each column's sum of bytes. Each row of the left factor is a scale times its codes less a
// zero point, by its own range alone.
#pragma once

#include <float.h>

#include "dots.h"
#include "product.h"

INLINE Size byte_words(Size depth) { return divide_up(depth, 4); }

static void quantize_column(Strided source, Size depth, int8_t *bytes, Size stride, float *scale,
                            float *sum) {
  double top = 0;
  for (Size k = 0; k < depth; k++) {
    double value = source.at[k * source.row];
    top = __builtin_fmax(top, __builtin_fabs(value));
    if (k % 2 && pairs_saturate()) {
      top = __builtin_fmax(top, __builtin_fabs(value + source.at[(k - 1) * source.row]));
    }
  }
  int32_t total = 0;
  for (Size k = 0; k < depth && top > 0; k++) {
    double value = source.at[k * source.row] * (127 / top);
    total += bytes[k / 4 * stride + k % 4] = value < 0 ? value - 0.5 : value + 0.5;
  }
  *scale = top / 127;
  *sum = total;
}

static void quantize_part(const void *context, int part) {
  const Pack *self = ((const Job *)context)->command;
  Size words = byte_words(self->depth), columns = self->columns, parts = self->command.parts;
  Size panels = divide_up(columns, PANEL * LANES);
  float *scales = self->result + words * columns, *sums = scales + columns;
  for (Size panel = cut(panels, part, parts); panel < cut(panels, part + 1, parts); panel++) {
    Size first = panel * PANEL * LANES, width = panel_width(columns, panel);
    clear_floats(self->result + first * words, width * words);
    for (Size column = first; column < first + width; column++) {
      Size vector = column / LANES, unit = vector / self->gates * LANES + column % LANES;
      scales[column] = sums[column] = 0;
      if (unit >= self->width) continue;
      quantize_column(from(self->source, 0, vector % self->gates * self->width + unit), self->depth,
                      (int8_t *)(self->result + first * words + column - first), 4 * width,
                      scales + column, sums + column);
    }
  }
}

IN_PARTS(quantize)

// A rounded row is its scale, its zero point and then its codes.
enum { ROW_HEAD = 2 };

INLINE Size byte_row_size(Size depth) { return ROW_HEAD + round_up(depth, LANES) / 4; }

static void quantize_row(const float *values, Size depth, float *row) {
  Vector low = {0}, high = {0}, poison = {0};
  for (Size k = 0; k < depth; k += LANES) {
    Vector x = load_some(values + k, depth - k);
    low = at_most(low, x), high = at_least(high, x), poison += x * 0;
  }
  float below = largest_lane(-low) * (1.f / 255);
  float scale = largest_lane(high) * (1.f / 255) + below + total_of_lanes(poison);
  bool usable = scale >= FLT_MIN;  // Neither 0 nor NaN, which make the whole product so.
  float inverse = usable ? 1 / scale : 0;
  float zero = usable ? (int)(below * inverse * 255 + 0.5f) + LOWEST_CODE : 0;
  row[0] = scale, row[1] = zero;
  for (Size k = 0; k < depth; k += LANES) {
    Vector codes = load_some(values + k, depth - k) * inverse + zero;
    store_bytes((char *)(row + ROW_HEAD) + k,
                rounded(clamp(codes, LOWEST_CODE, LOWEST_CODE + 255)));
  }
}
