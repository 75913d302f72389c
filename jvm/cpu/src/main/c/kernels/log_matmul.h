// The matrix product of logarithms, which is one step of a conditional random field.
#pragma once

#include "functions.h"
#include "job.h"

INLINE Vector term_of(const LogMatmul *self, Size row, Size k, Size column) {
  Vector weights = load_some(self->matrix + k * self->width + column, self->width - column);
  return self->source[row * self->depth + k] + weights;
}

// What to subtract before an exponential. If all terms are minus infinity, that would give NaN.
INLINE Vector shift_of(Vector top) { return pick(top == -__builtin_inff(), splat(0), top); }

static void log_matmul_forward(const LogMatmul *self) {
  for (Size row = 0; row < self->rows; row++) {
    for (Size column = 0; column < self->width; column += LANES) {
      Vector top = splat(-__builtin_inff()), sum = splat(0);
      for (Size k = 0; k < self->depth; k++) top = maximum_of(top, term_of(self, row, k, column));
      if (!self->maximum) {
        top = shift_of(top);
        for (Size k = 0; k < self->depth; k++)
          sum += exponential(term_of(self, row, k, column) - top);
        top += logarithm(sum);
      }
      store_some(self->result + row * self->width + column, top, self->width - column);
    }
  }
}

// The scratch sums the matrix's gradient over the rows, in float64.
static void log_matmul_backward(const LogMatmul *self, Doubles *sums) {
  Size width = self->width, vectors = divide_up(width, LANES);
  memset(sums, 0, self->depth * vectors * sizeof *sums);
  for (Size row = 0; row < self->rows; row++) {
    for (Size k = 0; k < self->depth; k++) {
      Vector total = splat(0);
      for (Size column = 0; column < width; column += LANES) {
        Vector output = load_some(self->output + row * width + column, width - column);
        Vector slope = load_some(self->gradient + row * width + column, width - column);
        Vector share = exponential(term_of(self, row, k, column) - shift_of(output));
        Vector part = pick(slope == 0, slope, slope * share);
        total += part;
        sums[k * vectors + column / LANES] += widen(part);
      }
      self->result[row * self->depth + k] = total_of_lanes(total);
    }
  }
  for (Size k = 0; k < self->depth; k++) {
    for (Size column = 0; column < width; column += LANES) {
      float *to = self->d_matrix + k * width + column;
      Vector sum = narrow(sums[k * vectors + column / LANES]);
      store_some(to, load_some(to, width - column) + sum, width - column);
    }
  }
}

// With room to align the doubles.
static Size log_matmul_needs(const void *command) {
  const LogMatmul *self = command;
  return self->gradient ? 2 * (self->depth * round_up(self->width, LANES) + LANES) : 0;
}

ALONE(log_matmul, LogMatmul) {
  if (self->gradient) {
    log_matmul_backward(self, (Doubles *)round_up((Size)scratch, sizeof(Doubles)));
  } else {
    log_matmul_forward(self);
  }
}
