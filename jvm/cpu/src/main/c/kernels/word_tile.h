// As tile.h, for factors that have several values in each 32-bit word.
#pragma once

#include "dots.h"
#include "int8.h"

// With 16 registers, a tile leaves room for a product on its way to the sums.
enum { WORD_ROWS = REGISTERS == 32 ? 6 : 5, WORD_VECTORS = REGISTERS == 32 ? PANEL : 2 };

typedef struct {
  Format format;
  Size words, columns;
  const float *left;
  Size left_stride;
  const float *panel;
  Size panel_stride;
  const float *scales, *totals;  // Of the weights in int8.
  const float *bias, *addend;
  float *result;
  Size stride;
} WordTile;

INLINE void move_down(WordTile *tile, Size rows) {
  tile->left += rows * tile->left_stride;
  tile->result += rows * tile->stride;
  tile->addend = tile->addend ? tile->addend + rows * tile->stride : 0;
}

INLINE void multiply_word_tile(int rows, int vectors, bool int8, bool natively,
                               const WordTile *tile, const char *ahead, Size ahead_step) {
  Mask sums[WORD_ROWS][WORD_VECTORS];
  const float *left[WORD_ROWS], *panel = tile->panel;
  UNROLLED
  for (int row = 0; row < rows; row++) {
    left[row] = tile->left + row * tile->left_stride;
    __asm__("" : "+r"(left[row]));
    UNROLLED
    for (int at = 0; at < vectors; at++) sums[row][at] = (Mask){0};
  }
  for (Size k = int8 * ROW_HEAD, end = k + tile->words, step = tile->panel_stride; k < end; k++) {
    __asm__("" : "+r"(k));
    if (rows > 1) __builtin_prefetch(ahead, 0, 2);
    Mask weights[WORD_VECTORS];
    UNROLLED
    for (int at = 0; at < vectors; at++) weights[at] = (Mask)load(panel + at * LANES);
    UNROLLED
    for (int row = 0; row < rows; row++) {
      Mask word = ((const int32_t *)left[row])[k] + (Mask){0};
      UNROLLED
      for (int at = 0; at < vectors; at++) {
        Mask sum = sums[row][at];
        sums[row][at] =
            int8 ? add_byte_dots(sum, word, weights[at], natively)
                 : (Mask)add_pair_dots((Vector)sum, (Bits)word, (Bits)weights[at], natively);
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
    Vector scales = int8 ? load(tile->scales + column) : splat(0);
    Vector totals = int8 ? load(tile->totals + column) : splat(0);
    Vector shift = tile->bias ? load_some(tile->bias + column, count) : splat(0);
    UNROLLED
    for (int row = 0; row < rows; row++) {
      Vector value = (Vector)sums[row][at] + shift;
      if (int8) {
        Vector whole = __builtin_convertvector(sums[row][at], Vector) - left[row][1] * totals;
        value = whole * scales * left[row][0] + shift;
      }
      if (addend) value += load_some(addend + row * stride + column, count);
      store_some(result + row * stride + column, value, count);
    }
  }
}

typedef void WordKernel(const WordTile *, const char *ahead, Size ahead_step);

#define DEFINE_WORD_TILE(rows, vectors)                                                          \
  static void word_tile_##rows##_##vectors(const WordTile *tile, const char *ahead, Size step) { \
    if (rows > WORD_ROWS || vectors > WORD_VECTORS) return;                                      \
    if (tile->format == IN_INT8 && has_byte_dots)                                                \
      multiply_word_tile(rows, vectors, true, true, tile, ahead, step);                          \
    else if (tile->format == IN_INT8)                                                            \
      multiply_word_tile(rows, vectors, true, false, tile, ahead, step);                         \
    else if (LANES == 16 && has_pair_dots)                                                       \
      multiply_word_tile(rows, vectors, false, true, tile, ahead, step);                         \
    else                                                                                         \
      multiply_word_tile(rows, vectors, false, false, tile, ahead, step);                        \
  }
#define NAME_WORD_TILE(rows, vectors) word_tile_##rows##_##vectors,

SHAPES(DEFINE_WORD_TILE)

static WordKernel *const WORD_KERNELS[] = {SHAPES(NAME_WORD_TILE)};

// Takes all the rows through some columns. Meanwhile it fetches the weights that come next.
static void multiply_word_columns(WordTile tile, unsigned rows, const float *next) {
  unsigned tiles = (rows + WORD_ROWS - 1) / WORD_ROWS, height = rows / tiles, taller = rows % tiles;
  Size vectors = divide_up(tile.columns, LANES);
  Size step = next ? least(64, 4 * PANEL * LANES / tiles) : 0;
  const char *ahead = (const char *)(next ? next : tile.panel);
  for (unsigned done = 0; done < tiles; done++, ahead += step * tile.words) {
    Size count = height + (done < taller);
    WORD_KERNELS[(vectors - 1) * 8 + count - 1](&tile, ahead, step);
    move_down(&tile, count);
  }
}
