// What oneDNN's products in bfloat16 need to know of their factors.
#pragma once

#include "vector.h"

// Whether some value of a matrix is not finite once it is rounded to bfloat16.
static bool overflows_bfloat16(const float *values, Size rows, Size columns, Size stride) {
  if (stride == columns) columns *= rows, rows = 1;
  uint32_t carried = 0;
  for (Size row = 0; row < rows; row++) {
    for (Size column = 0; column < columns; column++) {
      uint32_t bits;
      memcpy(&bits, values + row * stride + column, sizeof bits);
      // Magnitudes from 0x7F7F8000 on round to infinity, and only they carry into the sign.
      carried |= (bits & 0x7FFFFFFF) + 0x00808000;
    }
  }
  return carried >> 31;
}
