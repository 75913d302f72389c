// Matrix products.
//
// A packed [depth, gates * width] matrix has its columns in vectors: the first LANES units of each
// gate in turn, then the next LANES, with zeros after the last unit. So any range of units has all
// its gates together. Each PANEL vectors make a panel, which is stored whole as [depth, vectors].
#pragma once

#include "job.h"
#include "sums.h"
#include "tile.h"

typedef struct {
  const float *at;
  Size depth, vectors;
} Packed;

// Fills one vector of each of `depth` rows, from `count` columns of the source.
static void pack_vector(Strided source, Size depth, Size count, float *result, Size stride) {
  if (source.column == 1) {
    for (Size k = 0; k < depth; k++) {
      store(result + k * stride, load_some(source.at + k * source.row, count));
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
      if (k + at < depth) store(result + (k + at) * stride, square[at]);
    }
  }
}

INLINE Strided from(Strided matrix, Size row, Size column) {
  matrix.at += row * matrix.row + column * matrix.column;
  return matrix;
}

// A stretch of the depth at a time, so that the source's cache lines serve every panel.
enum { PACKED_DEPTH = 64 };

static void pack_part(const void *context, int part) {
  const Pack *self = ((const Job *)context)->command;
  Size vectors = self->gates * divide_up(self->width, LANES), panels = divide_up(vectors, PANEL);
  Size first = PANEL * cut(panels, part, self->command.parts);
  Size end = least(vectors, PANEL * cut(panels, part + 1, self->command.parts));
  Size stretch = self->source.column == 1 ? PACKED_DEPTH : self->depth;
  for (Size k = 0; k < self->depth; k += stretch) {
    for (Size vector = first; vector < end; vector++) {
      Size start = vector - vector % PANEL, stride = least(PANEL, vectors - start) * LANES;
      Size unit = vector / self->gates * LANES, column = vector % self->gates * self->width + unit;
      float *result = self->result + (start * self->depth + vector - start) * LANES + k * stride;
      pack_vector(from(self->source, k, column), least(stretch, self->depth - k),
                  self->width - unit, result, stride);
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
} Product;

INLINE const float *panel_at(Packed weights, Size panel, Size k) {
  Size stride = least(PANEL, weights.vectors - panel * PANEL) * LANES;
  return weights.at + panel * PANEL * LANES * weights.depth + k * stride;
}

// A deep panel is taken in stretches of about 24 kB, which stay in the first-level cache.
enum { STRETCH = 6144 / (PANEL * LANES) };

static void multiply(const Product *product) {
  if (product->columns <= 0) return;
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
        .panel_stride = least(PANEL, weights.vectors - panel * PANEL) * LANES,
        .bias = product->bias ? product->bias + column : 0,
        .addend = product->addend ? product->addend + column : 0,
        .result = product->result + column,
        .stride = product->stride,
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
enum { LEFT_VALUES = 1 << 15, FEWEST_ROWS = 48 };

// Parts split the rows if there are enough, and otherwise the panels.
static void project_part(const void *context, int part) {
  const Project *self = ((const Job *)context)->command;
  Size parts = self->command.parts, vectors = divide_up(self->width, LANES);
  bool by_rows = self->rows >= parts * FEWEST_ROWS || vectors < parts * PANEL;
  Size row = by_rows ? cut(self->rows, part, parts) : 0;
  Size end = by_rows ? cut(self->rows, part + 1, parts) : self->rows;
  Size first = by_rows ? 0 : cut(vectors, part, parts), column = first * LANES;
  Size stop = by_rows ? self->width : least(self->width, cut(vectors, part + 1, parts) * LANES);
  Size blocks = divide_up(end - row, most(2 * FEWEST_ROWS, LEFT_VALUES / self->depth));
  for (; blocks > 0; blocks--) {
    Size rows = (end - row) / blocks;
    float *result = self->result + row * self->width + column;
    multiply(&(Product){rows, self->source + row * self->depth, self->depth,
                        (Packed){self->packed, self->depth, vectors}, first, stop - column,
                        self->bias ? self->bias + column : 0, self->adds ? result : 0, result,
                        self->width, blocks % 2 == 0});
    row += rows;
  }
}

static void project(const void *command, Team *team, float *scratch) {
  const Project *self = command;
  bool brief = self->rows * self->depth * self->width < BRIEF;
  team_run(team, self->command.parts, brief, project_part, &(Job){command, scratch});
}

// The left factor is taken UNPACKED_ROWS at a time, in strips whose heights suit every tile.
enum { UNPACKED_ROWS = 240, STRIP = 24, PAGE = 1024 };

// The scratch for one call of multiply_unpacked.
INLINE Size unpacked_needs(Size rows, Size depth) {
  Size across = PANEL * LANES + least(UNPACKED_ROWS, round_up(rows, STRIP));
  return round_up(across * least(depth, BLOCK_TERMS), 16);
}

// The product of two matrices as they lie, up to BLOCK_TERMS deep. It packs them as it goes.
static void multiply_unpacked(Size rows, Size depth, Size width, Strided left, Strided right,
                              bool adds, float *result, float *scratch) {
  float *panel = scratch, *strips = scratch + depth * PANEL * LANES;
  // A transposed factor is copied if going down it takes a new page at each step, for many panels.
  bool packs_left = left.row == 1 && left.column >= PAGE && width > PANEL * LANES;
  for (Size first = 0; first < rows; first += UNPACKED_ROWS) {
    Size count = least(UNPACKED_ROWS, rows - first), strip = packs_left ? STRIP : count;
    for (Size k = 0; packs_left && k < depth; k++) {
      const float *source = from(left, first, k).at;
      Size row = 0;
      for (; row + STRIP <= count; row += STRIP) {
        memcpy(strips + row * depth + k * STRIP, source + row, STRIP * sizeof(float));
      }
      if (row < count) copy_floats(strips + row * depth + k * STRIP, source + row, count - row);
    }
    for (Size column = 0; column < width; column += PANEL * LANES) {
      Size columns = least(PANEL * LANES, width - column), stride = round_up(columns, LANES);
      for (Size k = 0; k < depth; k += LANES) {
        for (Size at = 0; at < columns; at += LANES) {
          pack_vector(from(right, k, column + at), least(LANES, depth - k), columns - at,
                      panel + k * stride + at, stride);
        }
      }
      for (Size row = 0; row < count; row += strip) {
        Strided factor =
            packs_left ? (Strided){strips + row * depth, 1, STRIP} : from(left, first, 0);
        float *corner = result + (first + row) * width + column;
        multiply_block(&(Block){least(strip, count - row), depth, columns, factor, panel, stride, 0,
                                adds ? corner : 0, corner, width, 0, 0});
      }
    }
  }
}

static Size matmul_needs(const void *command) {
  const Matmul *self = command;
  Size blocks = divide_up(self->depth, BLOCK_TERMS);
  return self->command.parts * unpacked_needs(self->rows, self->depth) +
         long_sums_need(self->rows * self->width, blocks);
}

static void matmul_part(const void *context, int part) {
  const Job *job = context;
  const Matmul *self = job->command;
  Size parts = self->command.parts, width = self->width, row = cut(self->rows, part, parts);
  Size rows = cut(self->rows, part + 1, parts) - row, blocks = divide_up(self->depth, BLOCK_TERMS);
  Size each = unpacked_needs(self->rows, self->depth);
  double *totals = (double *)(job->scratch + parts * each);
  LongSums sums = {self->result + row * width, is_long(blocks) ? totals + row * width : 0,
                   rows * width};
  for (Size block = 0; block < blocks; block++) {
    Size k = cut(self->depth, block, blocks), depth = cut(self->depth, block + 1, blocks) - k;
    multiply_unpacked(rows, depth, width, from(self->left, row, k), from(self->right, k, 0),
                      block > 0, sums.sums, job->scratch + part * each);
    block_added(sums, block + 1, block + 1 == blocks);
  }
}

IN_PARTS(matmul)
