// Products whose factors are rounded to 8 bits, and whose sums are exact.
//
// Each column of the weights is a scale times signed bytes. A word holds four of a column's bytes,
// and the words lie as the floats of a packed matrix do. After them come a row of the scales, and a
// row of each column's sum of bytes. Each row of the left factor is a scale times its codes less a
// zero point, by its own range alone.
#pragma once

#include <float.h>

#include "bytes.h"
#include "product.h"

INLINE Size words_of(Size depth) { return divide_up(depth, 4); }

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
  Size words = words_of(self->depth), columns = self->columns, parts = self->command.parts;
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

INLINE Size row_size(Size depth) { return odd_stride(ROW_HEAD + round_up(depth, LANES) / 4); }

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

// With 16 registers, a tile leaves room for a product on its way to the sums.
enum { BYTE_ROWS = REGISTERS == 32 ? 6 : 5, BYTE_VECTORS = REGISTERS == 32 ? PANEL : 2 };

typedef struct {
  Size words, columns;
  const float *left;
  Size left_stride;
  const float *panel;
  Size panel_stride;
  const float *scales, *totals, *bias, *addend;
  float *result;
  Size stride;
} ByteTile;

INLINE void multiply_byte_tile(int rows, int vectors, bool natively, const ByteTile *tile,
                               const char *ahead, Size ahead_step) {
  Mask sums[BYTE_ROWS][BYTE_VECTORS];
  const float *left[BYTE_ROWS], *panel = tile->panel;
  UNROLLED
  for (int row = 0; row < rows; row++) {
    left[row] = tile->left + row * tile->left_stride;
    __asm__("" : "+r"(left[row]));
    UNROLLED
    for (int at = 0; at < vectors; at++) sums[row][at] = (Mask){0};
  }
  for (Size k = ROW_HEAD, end = ROW_HEAD + tile->words, step = tile->panel_stride; k < end; k++) {
    __asm__("" : "+r"(k));
    if (rows > 1) __builtin_prefetch(ahead, 0, 2);
    Mask weights[BYTE_VECTORS];
    UNROLLED
    for (int at = 0; at < vectors; at++) weights[at] = (Mask)load(panel + at * LANES);
    UNROLLED
    for (int row = 0; row < rows; row++) {
      Mask codes = ((const int32_t *)left[row])[k] + (Mask){0};
      UNROLLED
      for (int at = 0; at < vectors; at++) {
        sums[row][at] = add_dots(sums[row][at], codes, weights[at], natively);
      }
    }
    panel += step;
    ahead += ahead_step;
  }
  const float *addend = tile->addend;
  float *result = tile->result;
  Size stride = tile->stride, last = tile->columns - (vectors - 1) * LANES;
  UNROLLED
  for (int at = 0; at < vectors; at++) {
    Size count = at + 1 < vectors ? LANES : last, column = at * LANES;
    Vector scales = load(tile->scales + column), totals = load(tile->totals + column);
    Vector shift = tile->bias ? load_some(tile->bias + column, count) : splat(0);
    UNROLLED
    for (int row = 0; row < rows; row++) {
      Vector whole = __builtin_convertvector(sums[row][at], Vector) - left[row][1] * totals;
      Vector value = whole * scales * left[row][0] + shift;
      if (addend) value += load_some(addend + row * stride + column, count);
      store_some(result + row * stride + column, value, count);
    }
  }
}

typedef void ByteKernel(const ByteTile *, const char *ahead, Size ahead_step);

#define DEFINE_BYTE_TILE(rows, vectors)                                                          \
  static void byte_tile_##rows##_##vectors(const ByteTile *tile, const char *ahead, Size step) { \
    if (rows > BYTE_ROWS || vectors > BYTE_VECTORS) return;                                      \
    if (has_dot_products)                                                                        \
      multiply_byte_tile(rows, vectors, true, tile, ahead, step);                                \
    else                                                                                         \
      multiply_byte_tile(rows, vectors, false, tile, ahead, step);                               \
  }
#define NAME_BYTE_TILE(rows, vectors) byte_tile_##rows##_##vectors,

SHAPES(DEFINE_BYTE_TILE)

static ByteKernel *const BYTE_KERNELS[] = {SHAPES(NAME_BYTE_TILE)};

// Takes all the rows through some columns. Meanwhile it fetches the weights that come next.
static void multiply_byte_columns(ByteTile tile, unsigned rows, const float *next) {
  unsigned tiles = (rows + BYTE_ROWS - 1) / BYTE_ROWS, height = rows / tiles, taller = rows % tiles;
  Size vectors = divide_up(tile.columns, LANES),
       step = next ? least(64, 4 * PANEL * LANES / tiles) : 0;
  const char *ahead = (const char *)(next ? next : tile.panel);
  for (unsigned done = 0; done < tiles; done++, ahead += step * tile.words) {
    Size count = height + (done < taller);
    BYTE_KERNELS[(vectors - 1) * 8 + count - 1](&tile, ahead, step);
    tile.left += count * tile.left_stride;
    tile.result += count * tile.stride;
    tile.addend = tile.addend ? tile.addend + count * tile.stride : 0;
  }
}

// The scratch for one call of multiply_int8.
INLINE Size int8_needs(Size rows, Size depth) { return least(rows, MOST_ROWS) * row_size(depth); }

// As multiply, with weights that `quantize` has laid out.
static void multiply_int8(const Product *product, float *scratch) {
  Size depth = product->weights.depth, columns = round_up(product->weights.columns, LANES);
  Packed words = {product->weights.at, words_of(depth), columns};
  const float *scales = words.at + words.depth * columns;
  Size first = product->first, end = first + divide_up(product->columns, LANES);
  Size low = first / PANEL, panels = product->columns > 0 ? divide_up(end, PANEL) - low : 0;
  for (Size row = 0; panels && row < product->rows; row += MOST_ROWS) {
    Size rows = least(MOST_ROWS, product->rows - row);
    for (Size at = 0; at < rows; at++) {
      quantize_row(product->left + (row + at) * product->left_stride, depth,
                   scratch + at * row_size(depth));
    }
    Size turn = product->backward ? -1 : 1, panel = product->backward ? low + panels - 1 : low;
    for (Size done = 0; done < panels; done++, panel += turn) {
      Size stop = least(end, (panel + 1) * PANEL);
      for (Size vector = most(first, panel * PANEL); vector < stop; vector += BYTE_VECTORS) {
        Size column = (vector - first) * LANES, corner = row * product->stride + column;
        ByteTile tile = {
            .words = words.depth,
            .columns = least(least(BYTE_VECTORS, stop - vector) * LANES, product->columns - column),
            .left = scratch,
            .left_stride = row_size(depth),
            .panel = panel_at(words, panel, 0) + vector % PANEL * LANES,
            .panel_stride = panel_width(columns, panel),
            .scales = scales + vector * LANES,
            .totals = scales + columns + vector * LANES,
            .bias = product->bias ? product->bias + column : 0,
            .addend = product->addend ? product->addend + corner : 0,
            .result = product->result + corner,
            .stride = product->stride,
        };
        multiply_byte_columns(tile, rows, done + 1 < panels ? panel_at(words, panel + turn, 0) : 0);
      }
    }
  }
}
