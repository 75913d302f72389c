// Products of two matrices as they lie.
#pragma once

#include "formats.h"
#include "sums.h"

// The right factor is packed up to this many columns at a time. The left is taken in strips of
// rows, whose height suits every tile.
enum { UNPACKED_COLUMNS = 768, STRIP = 24, PAIR_STRIP = 2 * AMX_ROWS };

// The scratch for one call of multiply_unpacked.
INLINE Size unpacked_needs(Format format, Size depth, Size width) {
  Size columns = least(UNPACKED_COLUMNS, round_up(width, LANES));
  depth = least(depth, BLOCK_TERMS);
  if (format == IN_FLOAT32) return round_up(columns * depth, 16);
  return columns * pair_words(depth) + PAIR_STRIP * odd_stride(depth) +
         format_needs(format, PAIR_STRIP, depth);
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

// The same in bfloat16. Each strip of the left factor is first copied into rows.
static void multiply_pair_columns(Size rows, Size depth, Size width, Strided left, Strided right,
                                  bool adds, float *result, Size stride, float *scratch) {
  Packed packed = {scratch, depth, round_up(width, LANES)};
  Pack pack = {{.parts = 1}, depth, 1, width, packed.columns, right, scratch};
  pack_pairs_part(&(Job){&pack, 0}, 0);
  float *strip = scratch + packed.columns * pair_words(depth);
  Size strip_stride = odd_stride(depth);
  for (Size row = 0; row < rows; row += PAIR_STRIP) {
    Size count = least(PAIR_STRIP, rows - row);
    for (Size k = 0; k < depth; k += LANES) {
      pack_vector(from(left, row, k), count, depth - k, strip + k, LANES, strip_stride);
    }
    float *corner = result + row * stride;
    multiply_in(IN_BFLOAT16,
                &(Product){count, strip, strip_stride, packed, 0, width, 0, adds ? corner : 0,
                           corner, stride, false, 0},
                strip + PAIR_STRIP * strip_stride);
  }
}

static void multiply_unpacked(Format format, Size rows, Size depth, Size width, Strided left,
                              Strided right, bool adds, float *result, float *scratch) {
  for (Size column = 0; column < width; column += UNPACKED_COLUMNS) {
    (format == IN_FLOAT32 ? multiply_columns : multiply_pair_columns)(
        rows, depth, least(UNPACKED_COLUMNS, width - column), left, from(right, 0, column), adds,
        result + column, width, scratch);
  }
}

static Size matmul_needs(const void *command) {
  const Matmul *self = command;
  Size blocks = divide_up(self->depth, BLOCK_TERMS);
  return self->command.parts * unpacked_needs(self->format, self->depth, self->width) +
         long_sums_need(self->rows * self->width, blocks);
}

static void matmul_part(const void *context, int part) {
  const Job *job = context;
  const Matmul *self = job->command;
  Size parts = self->command.parts, width = self->width, row = cut(self->rows, part, parts);
  Size rows = cut(self->rows, part + 1, parts) - row, blocks = divide_up(self->depth, BLOCK_TERMS);
  Size each = unpacked_needs(self->format, self->depth, self->width);
  double *totals = (double *)(job->scratch + parts * each);
  LongSums sums = {self->result + row * width, is_long(blocks) ? totals + row * width : 0,
                   rows * width};
  for (Size block = 0; block < blocks; block++) {
    Size k = cut(self->depth, block, blocks), depth = cut(self->depth, block + 1, blocks) - k;
    multiply_unpacked(self->format, rows, depth, width, from(self->left, row, k),
                      from(self->right, k, 0), block > 0, sums.sums, job->scratch + part * each);
    block_added(sums, block + 1, block + 1 == blocks);
  }
}

IN_PARTS(matmul)

static Size matmul_each_needs(const void *command) {
  const Matmul *first = command;
  return first->command.parts * unpacked_needs(IN_FLOAT32, first->depth, first->width);
}

static void matmul_each_part(const void *context, int part) {
  const Job *job = context;
  const MatmulEach *self = job->command;
  Matmul each = self->first;
  Size parts = each.command.parts, end = cut(self->count, part + 1, parts);
  float *scratch = job->scratch + part * unpacked_needs(IN_FLOAT32, each.depth, each.width);
  for (Size item = cut(self->count, part, parts); item < end; item++) {
    each.left.at = self->first.left.at + item * each.rows * each.depth;
    each.right.at = self->first.right.at + item * each.depth * each.width;
    for (Size k = 0; k < each.depth; k += BLOCK_TERMS) {
      multiply_unpacked(IN_FLOAT32, each.rows, least(BLOCK_TERMS, each.depth - k), each.width,
                        from(each.left, 0, k), from(each.right, k, 0), k > 0,
                        each.result + item * each.rows * each.width, scratch);
    }
  }
}

IN_PARTS(matmul_each)
