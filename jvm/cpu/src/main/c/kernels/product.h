// Matrix products.
//
// A packed [depth, gates * width] matrix has its columns in vectors: the first LANES units of each
// gate in turn, then the next LANES, with zeros after the last unit. So any range of units has all
// its gates together. Each PANEL vectors make a panel, which is stored whole as [depth, columns].
// With one gate the zeros may be left out. A tile then reads on into the next row, and never stores
// those lanes, so LANES floats must follow the matrix.
#pragma once

#include "job.h"
#include "sums.h"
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

// The right factor is packed up to this many columns at a time. The left is taken in strips of
// rows, whose height suits every tile.
enum { UNPACKED_COLUMNS = 768, STRIP = 24 };

// The scratch for one call of multiply_unpacked.
INLINE Size unpacked_needs(Size depth, Size width) {
  return round_up(least(UNPACKED_COLUMNS, round_up(width, LANES)) * least(depth, BLOCK_TERMS), 16);
}

// The product of two matrices as they lie, up to BLOCK_TERMS deep. The result has a stride.
static void multiply_columns(Size rows, Size depth, Size width, Strided left, Strided right,
                             bool adds, float *result, Size stride, float *scratch) {
  Packed packed = {scratch, depth, round_up(width, LANES)};
  pack_part(&(Job){&(Pack){{.parts = 1}, depth, 1, width, packed.columns, right, scratch}, 0}, 0);
  Size panels = divide_up(width, PANEL * LANES);
  bool far = left.row == 1 && rows * depth > LEFT_VALUES;
  for (Size row = 0; row < rows; row += STRIP) {
    Size count = least(STRIP, rows - row), later = least(STRIP, rows - row - count);
    Strided factor = from(left, row, 0);
    // While this strip is multiplied, fetch the next one and its rows of the result.
    Errand errand = {0};
    if (far && later) errand = (Errand){factor.at + STRIP, depth, later + 15, left.column, 0};
    Size ahead = stride == width ? later * width / panels : 0;
    for (Size panel = 0; panel < panels; panel++) {
      Size column = panel * PANEL * LANES, columns = least(PANEL * LANES, width - column);
      float *corner = result + row * stride + column;
      multiply_block(&(Block){count, depth, columns, factor, panel_at(packed, panel, 0),
                              round_up(columns, LANES), 0, adds ? corner : 0, corner, stride,
                              ahead ? result + (row + STRIP) * stride + panel * ahead : 0, ahead,
                              &errand});
    }
  }
}

static void multiply_unpacked(Size rows, Size depth, Size width, Strided left, Strided right,
                              bool adds, float *result, float *scratch) {
  for (Size column = 0; column < width; column += UNPACKED_COLUMNS) {
    multiply_columns(rows, depth, least(UNPACKED_COLUMNS, width - column), left,
                     from(right, 0, column), adds, result + column, width, scratch);
  }
}

static Size matmul_needs(const void *command) {
  const Matmul *self = command;
  Size blocks = divide_up(self->depth, BLOCK_TERMS);
  return self->command.parts * unpacked_needs(self->depth, self->width) +
         long_sums_need(self->rows * self->width, blocks);
}

static void matmul_part(const void *context, int part) {
  const Job *job = context;
  const Matmul *self = job->command;
  Size parts = self->command.parts, width = self->width, row = cut(self->rows, part, parts);
  Size rows = cut(self->rows, part + 1, parts) - row, blocks = divide_up(self->depth, BLOCK_TERMS);
  Size each = unpacked_needs(self->depth, self->width);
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

static Size matmul_each_needs(const void *command) {
  const Matmul *first = command;
  return first->command.parts * unpacked_needs(first->depth, first->width);
}

static void matmul_each_part(const void *context, int part) {
  const Job *job = context;
  const MatmulEach *self = job->command;
  Matmul each = self->first;
  Size parts = each.command.parts, end = cut(self->count, part + 1, parts);
  float *scratch = job->scratch + part * unpacked_needs(each.depth, each.width);
  for (Size item = cut(self->count, part, parts); item < end; item++) {
    each.left.at = self->first.left.at + item * each.rows * each.depth;
    each.right.at = self->first.right.at + item * each.depth * each.width;
    for (Size k = 0; k < each.depth; k += BLOCK_TERMS) {
      multiply_unpacked(each.rows, least(BLOCK_TERMS, each.depth - k), each.width,
                        from(each.left, 0, k), from(each.right, k, 0), k > 0,
                        each.result + item * each.rows * each.width, scratch);
    }
  }
}

IN_PARTS(matmul_each)
