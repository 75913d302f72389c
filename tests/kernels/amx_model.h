// AMX's instructions in C, after Intel's manual. This is included before the kernels, on 16 lanes.
#pragma once

#include <assert.h>
#include <stdint.h>
#include <string.h>

typedef struct {
  int configured;
  uint32_t tiles[8][16][16];
} AmxModel;

static _Thread_local AmxModel amx_model;

static inline uint32_t *amx_tile(int number) {
  assert(amx_model.configured);
  return amx_model.tiles[number][0];
}

static inline void amx_configure(const void *shapes) {
  uint8_t whole[64] = {1};
  for (int tile = 0; tile < 8; tile++) whole[16 + 2 * tile] = 64, whole[48 + tile] = 16;
  assert(!memcmp(shapes, whole, sizeof whole));
  amx_model = (AmxModel){1, {{{0}}}};
}

static inline float amx_float(uint32_t bits) {
  float value;
  return *(float *)memcpy(&value, &bits, sizeof value);
}

static inline void amx_add_dots(uint32_t *sums, const uint32_t *left, const uint32_t *right) {
  for (int at = 0; at < 256; at++) {
    float sum = amx_float(sums[at]);
    for (int k = 0; k < 16; k++) {
      uint32_t a = left[at / 16 * 16 + k], b = right[k * 16 + at % 16];
      sum += amx_float(a << 16) * amx_float(b << 16);
      sum += amx_float(a >> 16 << 16) * amx_float(b >> 16 << 16);
    }
    memcpy(sums + at, &sum, sizeof sum);
  }
}

static inline void amx_copy(void *to, int64_t to_stride, const void *from, int64_t from_stride) {
  for (int row = 0; row < 16; row++) {
    memcpy((float *)to + row * to_stride, (const float *)from + row * from_stride, 64);
  }
}

#define AMX_CONFIGURE(shapes) amx_configure(shapes)
#define AMX_RELEASE() (amx_model.configured = 0)
#define AMX_ZERO(tile) memset(amx_tile(tile), 0, 1024)
#define AMX_LOAD(tile, at, stride) amx_copy(amx_tile(tile), 16, at, stride)
#define AMX_STORE(tile, at, stride) amx_copy(at, stride, amx_tile(tile), 16)
#define AMX_ADD_DOTS(sums, left, right) \
  amx_add_dots(amx_tile(sums), amx_tile(left), amx_tile(right))
