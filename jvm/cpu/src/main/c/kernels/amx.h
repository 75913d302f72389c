// Products of bfloat16 on Intel's AMX, whose eight registers each hold 16 rows of 16 words. Four of
// them hold sums, two hold rows of the left factor, and two hold columns of the weights.
#pragma once

#include "word_tile.h"

enum { AMX_ROWS = 16, AMX_VECTORS = 2 };

#if defined(AVX512)
#define AMX_CONFIGURE(shapes) __asm__ volatile("ldtilecfg (%0)" ::"r"(shapes) : "memory")
#define AMX_RELEASE() __asm__ volatile("tilerelease")
#define AMX_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile::)
#define AMX_MOVE(text, at, stride) __asm__ volatile(text::"r"(at), "r"((Size)(stride)) : "memory")
#define AMX_LOAD(tile, at, stride) AMX_MOVE("tileloadd (%0,%1,4), %%tmm" #tile, at, stride)
#define AMX_STORE(tile, at, stride) AMX_MOVE("tilestored %%tmm" #tile ", (%0,%1,4)", at, stride)
#define AMX_ADD_DOTS(sums, left, right) \
  __asm__ volatile("tdpbf16ps %%tmm" #right ", %%tmm" #left ", %%tmm" #sums::)
#endif

// The tests define those in C, for a CPU that lacks them.
#ifdef AMX_CONFIGURE

// Other libraries on the thread may have set other shapes, so each product sets its own.
INLINE void open_amx(void) {
  static const struct __attribute__((aligned(64))) {
    uint8_t palette, unused[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  } shapes = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
  AMX_CONFIGURE(&shapes);
}

// Or the system would save 8 kB more whenever it switched threads.
INLINE void close_amx(void) { AMX_RELEASE(); }

// The left factor is read up to a multiple of AMX_ROWS. What the extra rows give is dropped.
static void multiply_amx_columns(WordTile tile, Size rows) {
  for (bool wide = tile.columns > LANES; rows > 0;) {
    Size height = least(rows, 2 * AMX_ROWS);
    bool tall = height > AMX_ROWS;
    AMX_ZERO(0);
    AMX_ZERO(1);
    AMX_ZERO(2);
    AMX_ZERO(3);
    for (Size k = 0; k < tile.words; k += LANES) {
      const float *weights = tile.panel + k * tile.panel_stride;
      AMX_LOAD(4, tile.left + k, tile.left_stride);
      AMX_LOAD(6, weights, tile.panel_stride);
      AMX_ADD_DOTS(0, 4, 6);
      if (wide) {
        AMX_LOAD(7, weights + LANES, tile.panel_stride);
        AMX_ADD_DOTS(1, 4, 7);
      }
      if (tall) {
        AMX_LOAD(5, tile.left + AMX_ROWS * tile.left_stride + k, tile.left_stride);
        AMX_ADD_DOTS(2, 5, 6);
        if (wide) AMX_ADD_DOTS(3, 5, 7);
      }
    }
    Vector sums[AMX_VECTORS][2 * AMX_ROWS];
    AMX_STORE(0, sums[0], LANES);
    if (wide) AMX_STORE(1, sums[1], LANES);
    if (tall) AMX_STORE(2, sums[0] + AMX_ROWS, LANES);
    if (tall && wide) AMX_STORE(3, sums[1] + AMX_ROWS, LANES);
    for (Size column = 0; column < tile.columns; column += LANES) {
      Size count = tile.columns - column;
      Vector shift = tile.bias ? load_some(tile.bias + column, count) : splat(0);
      for (Size row = 0, at = column; row < height; row++, at += tile.stride) {
        Vector value = sums[column / LANES][row] + shift;
        if (tile.addend) value += load_some(tile.addend + at, count);
        store_some(tile.result + at, value, count);
      }
    }
    move_down(&tile, height);
    rows -= height;
  }
}

#else
INLINE void open_amx(void) {}
INLINE void close_amx(void) {}
INLINE void multiply_amx_columns(WordTile tile, Size rows) { (void)tile, (void)rows; }
#endif
