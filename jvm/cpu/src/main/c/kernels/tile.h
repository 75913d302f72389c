// The innermost loop of every product: a tile of sums that stays in registers.
#pragma once

#include "vector.h"

// A tile is up to PANEL vectors wide. Its sums take three quarters of the registers.
enum { PANEL = 4, SUMS = REGISTERS * 3 / 4, TALLEST = REGISTERS == 32 ? 8 : 6 };

// Rows of memory that the work after a product will want. Each tile fetches a few cache lines of
// them, so few that it never waits for one.
typedef struct {
  const float *at;
  Size rows, width, stride, column;
} Errand;

INLINE void run_errand(Errand *errand) {
  for (int lines = 16; lines > 0 && errand->rows > 0; lines--) {
    __builtin_prefetch(errand->at + errand->column, 0, 2);
    errand->column += 16;
    if (errand->column >= errand->width)
      errand->column = 0, errand->rows--, errand->at += errand->stride;
  }
}

// result = left * panel + bias + addend, for any number of rows. The last two may be null.
typedef struct {
  Size rows, depth, columns;
  Strided left;
  const float *panel;  // For each step of the depth, whole vectors, which are `panel_stride` apart.
  Size panel_stride;
  const float *bias, *addend;
  float *result;
  Size stride;  // Of the addend and the result.
  // What the next product will read. It is fetched from farther caches while this one runs.
  const float *ahead;
  Size ahead_size;
  Errand *errand;  // Or null.
} Block;

INLINE void multiply_tile(int rows, int vectors, const Block *block, Size first, const char *ahead,
                          Size ahead_step) {
  Size stride = block->stride, offset = first * stride,
       last = block->columns - (vectors - 1) * LANES;
  Vector sums[TALLEST][PANEL];
  const float *left[TALLEST];
  UNROLLED
  for (int row = 0; row < rows; row++) {
    left[row] = block->left.at + (first + row) * block->left.row;
    __asm__("" : "+r"(left[row]));  // Or the compiler works each out from the last, in the loop.
    UNROLLED
    for (int at = 0; at < vectors; at++) {
      sums[row][at] = splat(0);
      if (at * LANES % 16 == 0)
        __builtin_prefetch(block->result + offset + row * stride + at * LANES, 1);
    }
  }
  const float *panel = block->panel;
  Size panel_stride = block->panel_stride, step = block->left.column;
  for (Size k = 0, end = block->depth * step; k < end; k += step) {
    __asm__("" : "+r"(k));
    if (rows > 1) __builtin_prefetch(ahead, 0, 2);
    UNROLLED
    for (int at = 0; at < vectors; at++) {
      Vector weights = load(panel + at * LANES);
      UNROLLED
      for (int row = 0; row < rows; row++) sums[row][at] += left[row][k] * weights;
    }
    panel += panel_stride;
    ahead += ahead_step;
  }
  const float *bias = block->bias, *addend = block->addend;
  float *result = block->result;
  UNROLLED
  for (int at = 0; at < vectors; at++) {
    Size count = at + 1 < vectors ? LANES : last;
    if (bias) {
      Vector shift = load_some(bias + at * LANES, count);
      UNROLLED
      for (int row = 0; row < rows; row++) sums[row][at] += shift;
    }
    if (addend) {
      UNROLLED
      for (int row = 0; row < rows; row++) {
        sums[row][at] += load_some(addend + offset + row * stride + at * LANES, count);
      }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
      store_some(result + offset + row * stride + at * LANES, sums[row][at], count);
    }
  }
}

typedef void TileKernel(const Block *, Size first, const char *ahead, Size ahead_step);

#define FITS(rows, vectors) (rows <= TALLEST && rows * vectors <= SUMS)
#define DEFINE_TILE(rows, vectors)                                                          \
  static void tile_##rows##_##vectors(const Block *block, Size first, const char *ahead,    \
                                      Size ahead_step) {                                    \
    if (FITS(rows, vectors)) multiply_tile(rows, vectors, block, first, ahead, ahead_step); \
  }
#define NAME_TILE(rows, vectors) tile_##rows##_##vectors,
#define HEIGHTS(F, vectors) \
  F(1, vectors)             \
  F(2, vectors) F(3, vectors) F(4, vectors) F(5, vectors) F(6, vectors) F(7, vectors) F(8, vectors)
#define SHAPES(F) HEIGHTS(F, 1) HEIGHTS(F, 2) HEIGHTS(F, 3) HEIGHTS(F, 4)

SHAPES(DEFINE_TILE)

static TileKernel *const TILE_KERNELS[] = {SHAPES(NAME_TILE)};

// Tiles are of nearly equal heights, since a short one is slow.
static void multiply_block(const Block *block) {
  unsigned vectors = divide_up(block->columns, LANES), rows = block->rows;
  unsigned tallest = least(TALLEST, SUMS / vectors), tiles = (rows + tallest - 1) / tallest;
  unsigned height = rows / tiles, taller = rows % tiles;
  // Each tile fetches its share of what is ahead, and at most a cache line for each step.
  Size ahead_step = least(64, (unsigned)(4 * block->ahead_size) / (unsigned)(tiles * block->depth));
  const char *ahead = (const char *)(block->ahead ? block->ahead : block->panel);
  for (unsigned tile = 0, first = 0; tile < tiles; tile++) {
    unsigned count = height + (tile < taller);
    if (block->errand) run_errand(block->errand);
    TILE_KERNELS[(vectors - 1) * 8 + count - 1](block, first, ahead, ahead_step);
    first += count;
    ahead += ahead_step * block->depth;
  }
}
