// Rounds the factors of a product to bfloat16.
//
// A word holds two neighbouring values of a row of the left factor, or of a column of the weights.
// The weights' words lie as the floats of a packed matrix do. Zeros fill the depth of both up to a
// whole number of AMX's tiles.
#pragma once

#include "product.h"

enum { AMX_DEPTH = 32 };

INLINE Size pair_words(Size depth) { return round_up(depth, AMX_DEPTH) / 2; }

// To the nearest, and ties to even, in the low half of each lane. A finite value stays finite.
INLINE Bits to_bfloat16(Vector x) {
  Bits bits = (Bits)x;
  Mask size = (Mask)absolute(x);
  Bits half = (0x7FFF + (bits >> 16 & 1)) & (Bits)(size < 0x7F7F8000);
  return ((bits + half) | ((Bits)(size > 0x7F800000) & 0x400000)) >> 16;
}

static void pack_pairs_part(const void *context, int part) {
  const Pack *self = ((const Job *)context)->command;
  Size words = pair_words(self->depth), vectors = self->columns / LANES;
  Size panels = divide_up(vectors, PANEL), parts = self->command.parts;
  for (Size panel = cut(panels, part, parts); panel < cut(panels, part + 1, parts); panel++) {
    Size first = panel * PANEL, stride = panel_width(self->columns, panel);
    for (Size k = 0; k < self->depth; k += AMX_DEPTH) {
      for (Size vector = first; vector < least(vectors, first + PANEL); vector++) {
        Size unit = vector / self->gates * LANES, depth = least(AMX_DEPTH, self->depth - k);
        Vector rows[AMX_DEPTH];
        pack_vector(from(self->source, k, vector % self->gates * self->width + unit), depth,
                    self->width - unit, (float *)rows, LANES, LANES);
        for (Size at = depth; at < AMX_DEPTH; at++) rows[at] = splat(0);
        float *result = self->result + (first * words + vector - first) * LANES + k / 2 * stride;
        for (Size at = 0; at < AMX_DEPTH; at += 2, result += stride) {
          store(result, (Vector)(to_bfloat16(rows[at]) | to_bfloat16(rows[at + 1]) << 16));
        }
      }
    }
  }
}

IN_PARTS(pack_pairs)

static void round_row(const float *values, Size depth, float *row) {
  typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
  for (Size k = 0; k < 2 * pair_words(depth); k += LANES) {
    Vector x = k < depth ? load_some(values + k, depth - k) : splat(0);
    Halves halves = __builtin_convertvector(to_bfloat16(x), Halves);
    memcpy(row + k / 2, &halves, sizeof halves);
  }
}
