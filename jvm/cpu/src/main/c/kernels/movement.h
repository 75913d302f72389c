// Copying, gathering and grouping rows, and dropout.
#pragma once

#include "job.h"
#include "vector.h"

ALONE(fill, Fill) { copy_floats(self->result, self->values, self->size); }

ALONE(clear, Fill) { clear_floats(self->result, self->size); }

static void copy_part(const void *context, int part) {
  const Copy *self = ((const Job *)context)->command;
  Size first = cut(self->rows, part, self->command.parts);
  Size rows = cut(self->rows, part + 1, self->command.parts) - first;
  const float *from = self->source + first * self->source_stride;
  float *to = self->result + first * self->result_stride;
  if (self->source_stride == self->width && self->result_stride == self->width) {
    memmove(to, from, rows * self->width * sizeof(float));
    return;
  }
  for (Size row = 0; row < rows; row++) {
    copy_floats(to + row * self->result_stride, from + row * self->source_stride, self->width);
  }
}

IN_PARTS(copy)

static void gather_part(const void *context, int part) {
  const Indexed *self = ((const Job *)context)->command;
  Size width = self->width, end = cut(self->rows, part + 1, self->command.parts);
  for (Size row = cut(self->rows, part, self->command.parts); row < end; row++) {
    if (self->index[row] < 0) {
      clear_floats(self->result + row * width, width);
    } else {
      copy_floats(self->result + row * width, self->source + self->index[row] * width, width);
    }
  }
}

IN_PARTS(gather)

static void gather_columns_part(const void *context, int part) {
  const Indexed *self = ((const Job *)context)->command;
  Size width = self->width, end = cut(self->rows, part + 1, self->command.parts);
  for (Size row = cut(self->rows, part, self->command.parts); row < end; row++) {
    const float *source = self->source + row * self->groups;
    for (Size at = 0; at < width; at++) self->result[row * width + at] = source[self->index[at]];
  }
}

IN_PARTS(gather_columns)

static Size scatter_columns_needs(const void *command) {
  const Indexed *self = command;
  return self->command.parts * round_up(2 * self->groups, 16);
}

static void scatter_columns_part(const void *context, int part) {
  const Job *job = context;
  const Indexed *self = job->command;
  Size width = self->width, end = cut(self->rows, part + 1, self->command.parts);
  double *sums = (double *)(job->scratch + part * round_up(2 * self->groups, 16));
  for (Size row = cut(self->rows, part, self->command.parts); row < end; row++) {
    memset(sums, 0, self->groups * sizeof *sums);
    for (Size at = 0; at < width; at++) sums[self->index[at]] += self->source[row * width + at];
    for (Size at = 0; at < self->groups; at++) self->result[row * self->groups + at] = sums[at];
  }
}

IN_PARTS(scatter_columns)

// For each group, its rows in order, as a linked list that ends in -1.
typedef struct {
  int32_t *first, *next;
} Groups;

static Size groups_need(const void *command) {
  const Indexed *self = command;
  return self->groups + self->rows;
}

static Groups link_groups(const Indexed *self, float *scratch) {
  Groups groups = {(int32_t *)scratch, (int32_t *)scratch + self->groups};
  for (Size group = 0; group < self->groups; group++) groups.first[group] = -1;
  for (int32_t row = self->rows - 1; row >= 0; row--) {
    if (self->index[row] >= 0) {
      groups.next[row] = groups.first[self->index[row]];
      groups.first[self->index[row]] = row;
    }
  }
  return groups;
}

// Each sum is made in double precision, so its error does not grow with the group.
ALONE(scatter, Indexed) {
  Groups groups = link_groups(self, scratch);
  Size width = self->width;
  for (Size group = 0; group < self->groups; group++) {
    for (Size at = 0; groups.first[group] >= 0 && at < width; at += LANES) {
      float *result = self->result + group * width + at;
      Doubles sum = widen(load_some(result, width - at));
      for (int32_t row = groups.first[group]; row >= 0; row = groups.next[row]) {
        sum += widen(load_some(self->source + row * width + at, width - at));
      }
      store_some(result, narrow(sum), width - at);
    }
  }
}

ALONE(maximum, Indexed) {
  Groups groups = link_groups(self, scratch);
  Size width = self->width;
  for (Size group = 0; group < self->groups; group++) {
    for (Size at = 0; at < width; at += LANES) {
      Vector best = splat(groups.first[group] < 0 ? 0 : -__builtin_inff());
      for (int32_t row = groups.first[group]; row >= 0; row = groups.next[row]) {
        Vector value = load_some(self->source + row * width + at, width - at);
        best = pick((value > best) | (value != value), value, best);
      }
      store_some(self->result + group * width + at, best, width - at);
    }
  }
}

ALONE(maximum_backward, Indexed) {
  Groups groups = link_groups(self, scratch);
  Size width = self->width;
  for (Size group = 0; group < self->groups; group++) {
    for (Size at = 0; at < width; at += LANES) {
      Vector best = load_some(self->output + group * width + at, width - at);
      Vector unclaimed = load_some(self->gradient + group * width + at, width - at);
      for (int32_t row = groups.first[group]; row >= 0; row = groups.next[row]) {
        Mask wins = load_some(self->source + row * width + at, width - at) == best;
        store_some(self->result + row * width + at, pick(wins, unclaimed, splat(0)), width - at);
        unclaimed = pick(wins, splat(0), unclaimed);
      }
    }
  }
}

// The draw is that of Mask.java.
static void dropout_part(const void *context, int part) {
  const Dropout *self = ((const Job *)context)->command;
  Size width = self->width, end = cut(self->rows, part + 1, self->command.parts);
  for (Size row = cut(self->rows, part, self->command.parts); row < end; row++) {
    uint32_t low = (uint32_t)self->keys[row], high = self->keys[row] >> 32;
    for (Size at = 0; at < width; at += LANES) {
      Bits bits = low + ((Bits)lane_numbers() + (uint32_t)at) * 0x9E3779B9u;
      bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
      bits = (bits ^ (bits >> 13) ^ high) * 0xC2B2AE35u;
      Mask kept = (Mask)((bits ^ (bits >> 16)) >> 8) >= (int32_t)self->threshold;
      Vector value = load_some(self->source + row * width + at, width - at);
      value *= pick(kept, splat((float)self->scale), splat(0));
      store_some(self->result + row * width + at, value, width - at);
    }
  }
}

IN_PARTS(dropout)
