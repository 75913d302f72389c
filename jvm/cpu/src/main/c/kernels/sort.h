// Sorts each row, or sends a gradient back through that.
#pragma once

#include "job.h"
#include "vector.h"

// Keys are in the order of their values, with NaN last, and then of their columns.
INLINE uint64_t sort_key(float value, Size column) {
  uint32_t bits = 0;
  if (value != 0) memcpy(&bits, &value, sizeof bits);
  bits = value != value ? UINT32_MAX : bits >> 31 ? ~bits : bits | 1u << 31;
  return (uint64_t)bits << 32 | column;
}

// A merge sort. It gives whichever of the two arrays ends up in order.
static const uint64_t *sorted_keys(uint64_t *keys, uint64_t *spare, Size count) {
  for (Size run = 1; run < count; run *= 2) {
    for (Size start = 0; start < count; start += 2 * run) {
      Size middle = least(start + run, count), end = least(start + 2 * run, count);
      for (Size at = start, left = start, right = middle; at < end; at++) {
        bool takes_left = right == end || (left < middle && keys[left] < keys[right]);
        spare[at] = keys[takes_left ? left++ : right++];
      }
    }
    uint64_t *merged = spare;
    spare = keys, keys = merged;
  }
  return keys;
}

static Size sort_needs(const void *command) {
  const Rowwise *self = command;
  return self->command.parts * round_up(4 * self->width, 16);
}

static void sort_part(const void *context, int part) {
  const Job *job = context;
  const Rowwise *self = job->command;
  Size width = self->width, end = cut(self->rows, part + 1, self->command.parts);
  uint64_t *keys = (uint64_t *)(job->scratch + part * round_up(4 * width, 16));
  for (Size row = cut(self->rows, part, self->command.parts); row < end; row++) {
    const float *source = self->source + row * width;
    float *result = self->result + row * width;
    for (Size at = 0; at < width; at++) keys[at] = sort_key(source[at], at);
    const uint64_t *order = sorted_keys(keys, keys + width, width);
    for (Size at = 0; at < width; at++) {
      uint32_t column = (uint32_t)order[at];
      if (self->gradient) {
        result[column] = self->gradient[row * width + at];
      } else {
        result[at] = source[column];
      }
    }
  }
}

IN_PARTS(sort)
