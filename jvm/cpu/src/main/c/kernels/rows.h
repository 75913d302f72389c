// Functions of whole rows: reductions, running sums, the softmaxes, layer normalisation and cross
// entropy.
#pragma once

#include "functions.h"
#include "job.h"
#include "sums.h"

// Defines a kernel from what it does to one row, whose values start at `start`.
#define ROWWISE(name)                                                               \
  INLINE void name##_row(const Rowwise *self, Size start, Size width);              \
  static void name##_part(const void *context, int part) {                          \
    const Rowwise *self = ((const Job *)context)->command;                          \
    Size end = cut(self->rows, part + 1, self->command.parts);                      \
    for (Size row = cut(self->rows, part, self->command.parts); row < end; row++) { \
      name##_row(self, row * self->width, self->width);                             \
    }                                                                               \
  }                                                                                 \
  IN_PARTS(name)                                                                    \
  INLINE void name##_row(const Rowwise *self, Size start, Size width)

INLINE Vector in_row(Size left, Vector value, float otherwise) {
  return pick(lane_numbers() < (int32_t)least(left, LANES), value, splat(otherwise));
}

ROWWISE(reduce) {
  const float *source = self->source + start;
  float *result = self->result + start / width;
  if (!self->option) {
    *result = sum_of(source, width, false);
    return;
  }
  *result = source[0];
  for (Size at = 1; at < width; at++) {
    if (source[at] > *result || source[at] != source[at]) *result = source[at];
  }
}

ROWWISE(cumsum) {
  double sum = 0;
  for (Size done = 0; done < width; done++) {
    Size at = start + (self->option ? width - 1 - done : done);
    self->result[at] = sum += self->source[at];
  }
}

ROWWISE(softmax) {
  const float *source = self->source + start;
  Vector tops = splat(source[0]);
  for (Size at = 0; at < width; at += LANES) {
    tops = at_least(tops, in_row(width - at, load_some(source + at, width - at), source[0]));
  }
  float top = largest_lane(tops);
  Doubles sums = {0};
  for (Size at = 0; at < width; at += LANES) {
    sums += widen(in_row(width - at, exponential(load_some(source + at, width - at) - top), 0));
  }
  float sum = sum_of_lanes(sums), logarithm = self->option ? __builtin_logf(sum) : 0;
  for (Size at = 0; at < width; at += LANES) {
    Vector shifted = load_some(source + at, width - at) - top;
    Vector value = self->option ? shifted - logarithm : exponential(shifted) / sum;
    store_some(self->result + start + at, value, width - at);
  }
}

// The source is the softmax's output.
ROWWISE(softmax_backward) {
  const float *output = self->source + start, *gradient = self->gradient + start;
  Doubles sums = {0};
  for (Size at = 0; at < width; at += LANES) {
    Vector slope = load_some(gradient + at, width - at);
    sums += widen(self->option ? slope : slope * load_some(output + at, width - at));
  }
  float sum = sum_of_lanes(sums);
  for (Size at = 0; at < width; at += LANES) {
    Vector y = load_some(output + at, width - at), slope = load_some(gradient + at, width - at);
    Vector value = self->option ? slope - exponential(y) * sum : y * (slope - sum);
    store_some(self->result + start + at, value, width - at);
  }
}

typedef struct {
  float mean, scale;
} Moments;

INLINE Moments moments_of(const float *values, Size width, double epsilon) {
  float mean = sum_of(values, width, false) / width;
  Doubles squares = {0};
  for (Size at = 0; at < width; at += LANES) {
    Doubles deviation = widen(in_row(width - at, load_some(values + at, width - at) - mean, 0));
    squares += deviation * deviation;
  }
  return (Moments){mean, 1 / __builtin_sqrt(sum_of_lanes(squares) / width + epsilon)};
}

INLINE Vector normalized(Moments moments, const float *values, Size count) {
  return in_row(count, (load_some(values, count) - moments.mean) * moments.scale, 0);
}

ROWWISE(normalize) {
  const float *source = self->source + start;
  Moments moments = moments_of(source, width, self->option);
  for (Size at = 0; at < width; at += LANES) {
    store_some(self->result + start + at, normalized(moments, source + at, width - at), width - at);
  }
}

ROWWISE(normalize_backward) {
  const float *source = self->source + start, *gradient = self->gradient + start;
  Moments moments = moments_of(source, width, self->option);
  Doubles products = {0};
  for (Size at = 0; at < width; at += LANES) {
    products += widen(load_some(gradient + at, width - at)) *
                widen(normalized(moments, source + at, width - at));
  }
  float mean = sum_of(gradient, width, false) / width, along = sum_of_lanes(products) / width;
  for (Size at = 0; at < width; at += LANES) {
    Vector slope = load_some(gradient + at, width - at) - mean;
    slope -= normalized(moments, source + at, width - at) * along;
    store_some(self->result + start + at, slope * moments.scale, width - at);
  }
}

// Adds to the result.
ALONE(pick_classes, PickClasses) {
  clear_floats(self->gradient, self->rows * self->width);
  double total = 0;
  for (Size row = 0; row < self->rows; row++) {
    float weight = self->weights ? self->weights[row] : 1;
    if (weight != 0) {
      Size at = row * self->width + (Size)self->classes[row];
      total -= (double)weight * self->scores[at];
      self->gradient[at] = -weight * (float)self->scale;
    }
  }
  *self->result += total;
}
