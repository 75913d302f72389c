// Products with packed weights.
//
// A packed [depth, gates * width] matrix has its columns in vectors: the first LANES units of each
// gate in turn, then the next LANES, with zeros after the last unit. So any range of units has all
// its gates together. Each PANEL vectors make a panel, which is stored whole as [depth, columns].
// With one gate the zeros may be left out. A tile then reads on into the next row, and never stores
// those lanes, so LANES floats must follow the matrix.
#pragma once

#include "job.h"
#include "tile.h"

typedef struct {
  const float *at;
  Size depth, columns;
} Packed;

INLINE Size panel_width(Size columns, Size panel) {
  return least(PANEL * LANES, columns - panel * PANEL * LANES);
}

// Fills `stored` lanes in each of `depth` rows, from `count` columns of the source.
static void pack_vector(Strided source, Size depth, Size count, float *result, Size stored,
                        Size stride) {
  if (source.column == 1) {
    for (Size k = 0; k < depth; k++) {
      store_some(result + k * stride, load_some(source.at + k * source.row, count), stored);
    }
    return;
  }
  for (Size k = 0; k < depth; k += LANES) {
    Vector square[LANES];
    UNROLLED
    for (int at = 0; at < LANES; at++) {
      square[at] = at < count ? load_some(source.at + at * source.column + k, depth - k) : splat(0);
    }
    transpose(square);
    UNROLLED
    for (int at = 0; at < LANES; at++) {
      if (k + at < depth) store_some(result + (k + at) * stride, square[at], stored);
    }
  }
}

INLINE Strided from(Strided matrix, Size row, Size column) {
  matrix.at += row * matrix.row + column * matrix.column;
  return matrix;
}

// Parts split the source's rows, so that each reads on through memory.
static void pack_part(const void *context, int part) {
  const Pack *self = ((const Job *)context)->command;
  Size vectors = self->gates * divide_up(self->width, LANES), panels = divide_up(vectors, PANEL);
  Size depth = self->depth, parts = self->command.parts;
  bool transposes = self->source.column != 1;
  Size first = transposes ? PANEL * cut(panels, part, parts) : 0;
  Size end = transposes ? least(vectors, PANEL * cut(panels, part + 1, parts)) : vectors;
  Size k = transposes ? 0 : cut(depth, part, parts);
  Size last = transposes ? depth : cut(depth, part + 1, parts);
  for (Size stretch = transposes ? depth : 16; k < last; k += stretch) {
    for (Size vector = first; vector < end; vector++) {
      Size start = vector - vector % PANEL, stride = panel_width(self->columns, vector / PANEL);
      Size unit = vector / self->gates * LANES, column = vector % self->gates * self->width + unit;
      float *result = self->result + (start * depth + vector - start) * LANES + k * stride;
      pack_vector(from(self->source, k, column), least(stretch, last - k), self->width - unit,
                  result, self->columns - vector * LANES, stride);
    }
  }
}

IN_PARTS(pack)

// result = left * weights + bias + addend, in the `columns` that start at vector number `first`.
// The bias, the addend and the result start there too.
typedef struct {
  Size rows;
  const float *left;
  Size left_stride;
  Packed weights;
  Size first, columns;
  const float *bias, *addend;
  float *result;
  Size stride;
  // Whether the last panel comes first. Turning round at each step finds the latest still in cache.
  bool backward;
  Errand *errand;
} Product;

INLINE const float *panel_at(Packed weights, Size panel, Size k) {
  return weights.at + panel * PANEL * LANES * weights.depth +
         k * panel_width(weights.columns, panel);
}

// A deep panel is taken in stretches of about 24 kB, which stay in the first-level cache.
enum { STRETCH = 6144 / (PANEL * LANES) };

static void multiply_rows(const Product *product) {
  Packed weights = product->weights;
  Size low = product->first / PANEL;
  Size panels = divide_up(product->first + divide_up(product->columns, LANES), PANEL) - low;
  Size stretch = weights.depth;
  if (3 * stretch > 4 * STRETCH) stretch = divide_up(stretch, divide_up(stretch, STRETCH));
  Size turn = product->backward ? -1 : 1, panel = product->backward ? low + panels - 1 : low;
  for (Size done = 0; done < panels; done++, panel += turn) {
    Size start = most(panel * PANEL, product->first), column = (start - product->first) * LANES;
    Block block = {
        .rows = product->rows,
        .columns = least(((panel + 1) * PANEL - start) * LANES, product->columns - column),
        .panel_stride = panel_width(weights.columns, panel),
        .bias = product->bias ? product->bias + column : 0,
        .addend = product->addend ? product->addend + column : 0,
        .result = product->result + column,
        .stride = product->stride,
        .errand = product->errand,
    };
    for (Size k = 0; k < weights.depth; k += stretch) {
      block.depth = least(stretch, weights.depth - k);
      block.left = (Strided){product->left + k, product->left_stride, 1};
      block.panel = panel_at(weights, panel, k) + (start - panel * PANEL) * LANES;
      block.ahead = k + stretch < weights.depth ? panel_at(weights, panel, k + stretch)
                    : done + 1 < panels         ? panel_at(weights, panel + turn, 0)
                                                : 0;
      block.ahead_size = block.ahead ? stretch * PANEL * LANES : 0;
      multiply_block(&block);
      block.bias = 0;
      block.addend = block.result;
    }
  }
}

// The values of the left factor that stay in the second-level cache while the weights pass.
enum { LEFT_VALUES = 1 << 16, FEWEST_ROWS = 48, MOST_ROWS = 192 };

static void multiply(const Product *product) {
  if (product->columns <= 0 || product->rows == 0) return;
  if (product->rows <= FEWEST_ROWS) {
    multiply_rows(product);
    return;
  }
  Product block = *product;
  Size height = least(MOST_ROWS, most(FEWEST_ROWS, LEFT_VALUES / product->weights.depth));
  for (Size left = product->rows, blocks = divide_up(left, height); blocks > 0; blocks--) {
    block.rows = left / blocks;
    multiply_rows(&block);
    left -= block.rows;
    block.left += block.rows * block.left_stride;
    block.result += block.rows * block.stride;
    block.addend = block.addend ? block.addend + block.rows * block.stride : 0;
    block.backward = !block.backward;
  }
}
