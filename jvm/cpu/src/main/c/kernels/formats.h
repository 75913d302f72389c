// The product with weights in any format. In int8 and bfloat16, it rounds the left factor's rows
// as it comes to them.
#pragma once

#include "amx.h"
#include "bfloat16.h"
#include "int8.h"
#include "word_tile.h"

INLINE Size rounded_stride(Format format, Size depth) {
  return odd_stride(format == IN_INT8 ? byte_row_size(depth) : pair_words(depth));
}

// The scratch for one call of multiply_in.
INLINE Size format_needs(Format format, Size rows, Size depth) {
  if (format == IN_FLOAT32) return 0;
  return round_up(least(rows, MOST_ROWS), AMX_ROWS) * rounded_stride(format, depth);
}

// Multiplies `rows` of the product from `row` on, which lie rounded in `left`.
static void multiply_words(Format format, const Product *product, Size row, Size rows,
                           const float *left) {
  bool int8 = format == IN_INT8, amx = !int8 && has_amx;
  Size depth = product->weights.depth, columns = round_up(product->weights.columns, LANES);
  Packed words = {product->weights.at, int8 ? byte_words(depth) : pair_words(depth), columns};
  const float *scales = words.at + words.depth * columns;
  Size first = product->first, end = first + divide_up(product->columns, LANES);
  Size low = first / PANEL, panels = divide_up(end, PANEL) - low;
  Size widest = amx ? (Size)AMX_VECTORS : WORD_VECTORS;
  Size turn = product->backward ? -1 : 1, panel = product->backward ? low + panels - 1 : low;
  if (amx) open_amx();
  for (Size done = 0; done < panels; done++, panel += turn) {
    Size stop = least(end, (panel + 1) * PANEL);
    for (Size vector = most(first, panel * PANEL); vector < stop; vector += widest) {
      Size column = (vector - first) * LANES, corner = row * product->stride + column;
      WordTile tile = {
          .format = format,
          .words = int8 ? words.depth : divide_up(depth, 2),
          .columns = least(least(widest, stop - vector) * LANES, product->columns - column),
          .left = left,
          .left_stride = rounded_stride(format, depth),
          .panel = panel_at(words, panel, 0) + vector % PANEL * LANES,
          .panel_stride = panel_width(columns, panel),
          .scales = int8 ? scales + vector * LANES : 0,
          .totals = int8 ? scales + columns + vector * LANES : 0,
          .bias = product->bias ? product->bias + column : 0,
          .addend = product->addend ? product->addend + corner : 0,
          .result = product->result + corner,
          .stride = product->stride,
      };
      if (amx) {
        multiply_amx_columns(tile, rows);
      } else {
        multiply_word_columns(tile, rows, done + 1 < panels ? panel_at(words, panel + turn, 0) : 0);
      }
    }
  }
  if (amx) close_amx();
}

INLINE void multiply_in(Format format, const Product *product, float *scratch) {
  if (format == IN_FLOAT32) {
    multiply(product);
    return;
  }
  Size depth = product->weights.depth, stride = rounded_stride(format, depth);
  for (Size row = 0; product->columns > 0 && row < product->rows; row += MOST_ROWS) {
    Size rows = least(MOST_ROWS, product->rows - row);
    for (Size at = 0; at < rows; at++) {
      (format == IN_INT8 ? quantize_row : round_row)(
          product->left + (row + at) * product->left_stride, depth, scratch + at * stride);
    }
    multiply_words(format, product, row, rows, scratch);
  }
}
