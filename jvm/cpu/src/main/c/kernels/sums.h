// Sums whose error does not grow with their length.
#pragma once

#include "job.h"
#include "vector.h"

// The most terms that are summed in float32 at a time, and the most such blocks.
enum { BLOCK_TERMS = 256, BLOCKS = 64 };

// Many sums of blocks of terms. If the blocks are many, they move to double precision now and then.
typedef struct {
  float *sums;
  double *totals;  // Null unless is_long.
  Size size;
} LongSums;

INLINE bool is_long(Size blocks) { return blocks > BLOCKS; }

INLINE Size long_sums_need(Size size, Size blocks) { return is_long(blocks) ? 2 * size : 0; }

// Comes after each block has been added to the sums, with the count of blocks so far.
static void block_added(LongSums long_sums, Size blocks, bool last) {
  if (!long_sums.totals || (blocks % BLOCKS && !last)) return;
  for (Size at = 0; at < long_sums.size; at++) {
    double total = (blocks > BLOCKS ? long_sums.totals[at] : 0) + long_sums.sums[at];
    long_sums.totals[at] = total;
    long_sums.sums[at] = last ? (float)total : 0;
  }
}

// One block: each of `width` columns, summed over the rows.
static void sum_block_of_rows(const float *source, Size stride, Size rows, Size width, bool adds,
                              float *result) {
  for (Size at = 0; at < width; at += LANES) {
    Vector even = {0}, odd = {0};
    const float *from = source + at;
    for (Size row = 0; row < rows; row += 2) {
      even += load_some(from + row * stride, width - at);
      if (row + 1 < rows) odd += load_some(from + (row + 1) * stride, width - at);
    }
    Vector sum = even + odd;
    store_some(result + at, adds ? sum + load_some(result + at, width - at) : sum, width - at);
  }
}

// Short blocks keep the rows that one column touches in the first-level cache for the next.
enum { SUMMED_ROWS = 32 };

static Size sum_rows_needs(const void *command) {
  const Rowwise *self = command;
  return long_sums_need(self->width, divide_up(self->rows, SUMMED_ROWS));
}

// Adds every row to the result's one.
ALONE(sum_rows, Rowwise) {
  Size blocks = divide_up(self->rows, SUMMED_ROWS), width = self->width;
  LongSums sums = {self->result, is_long(blocks) ? (double *)scratch : 0, width};
  for (Size block = 0; block < blocks; block++) {
    Size first = block * SUMMED_ROWS, rows = least(SUMMED_ROWS, self->rows - first);
    sum_block_of_rows(self->source + first * width, width, rows, width, true, self->result);
    block_added(sums, block + 1, block + 1 == blocks);
  }
}

INLINE double sum_of(const float *values, Size size, bool squares) {
  Doubles sum = {0};
  for (Size at = 0; at < size; at += LANES) {
    Doubles value = widen(load_some(values + at, size - at));
    sum += squares ? value * value : value;
  }
  return sum_of_lanes(sum);
}

// Adds each row's sum to the result's one column.
ALONE(sum_columns, Rowwise) {
  for (Size row = 0; row < self->rows; row++) {
    self->result[row] += sum_of(self->source + row * self->width, self->width, false);
  }
}

static Size total_needs(const void *command) { return 2 * ((const Command *)command)->parts; }

static void total_part(const void *context, int part) {
  const Job *job = context;
  const Total *self = job->command;
  Size first = cut(self->size, part, self->command.parts);
  Size size = cut(self->size, part + 1, self->command.parts) - first;
  const float *values = self->source + first;
  ((double *)job->scratch)[part] =
      self->squares ? sum_of(values, size, true) : sum_of(values, size, false);
}

// Adds to the result.
static void total(const void *command, Team *team, float *scratch) {
  const Total *self = command;
  team_run(team, self->command.parts, false, total_part, &(Job){command, scratch});
  for (Size part = 0; part < self->command.parts; part++) {
    *self->result += ((double *)scratch)[part];
  }
}
