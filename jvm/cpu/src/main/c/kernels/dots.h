// Products of four bytes, or of two bfloat16 values, in each lane.
#pragma once

#include "vector.h"

#if defined(__aarch64__) && LANES == 4
#define SIGNED_DOTS
enum { LOWEST_CODE = -128 };  // Arm multiplies signed bytes by signed ones.
#else
enum { LOWEST_CODE = 0 };  // x86 multiplies unsigned bytes by signed ones.
#endif

// Without VNNI, x86 adds each two products in 16 bits, and saturates. It cannot if two neighbouring
// weights add up to 128 at most.
INLINE bool pairs_saturate(void) {
#if defined(AVX512) || defined(AVX2)
  return !has_byte_dots;
#else
  return false;
#endif
}

INLINE Mask signed_byte(Mask words, int at) { return (Mask)((Bits)words << (24 - 8 * at)) >> 24; }

// Adds to each lane the products of its four codes with its four weights.
INLINE Mask add_byte_dots(Mask sums, Mask codes, Mask weights, bool natively) {
  (void)natively;
#if defined(AVX512)
  if (natively) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(weights));
    return sums;
  }
  __m512i pairs = _mm512_maddubs_epi16((__m512i)codes, (__m512i)weights);
  return sums + (Mask)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
#elif defined(AVX2)
  if (natively) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(weights));
    return sums;
  }
  __m256i pairs = _mm256_maddubs_epi16((__m256i)codes, (__m256i)weights);
  return sums + (Mask)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
#else
#ifdef SIGNED_DOTS
  if (natively) {
    __asm__(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.16b"
            : "+w"(sums)
            : "w"(codes), "w"(weights));
    return sums;
  }
#endif
  UNROLLED
  for (int at = 0; at < 4; at++) {
    sums += (signed_byte(codes, at) & (LOWEST_CODE ? -1 : 255)) * signed_byte(weights, at);
  }
  return sums;
#endif
}

// Adds to each lane the products of its two values with its two weights. Scopes refuse bfloat16
// where that is not one instruction. The other way lets the tests run on any CPU.
INLINE Vector add_pair_dots(Vector sums, Bits values, Bits weights, bool natively) {
  (void)natively;
#if defined(AVX512)
  if (natively) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(values), "v"(weights));
    return sums;
  }
#endif
  sums += (Vector)(values & 0xFFFF0000) * (Vector)(weights & 0xFFFF0000);
  return sums + (Vector)(values << 16) * (Vector)(weights << 16);
}

// To the nearest, for magnitudes under 2^22.
INLINE Mask rounded(Vector x) { return (Mask)(x + 0x1.8p23f) - 0x4B400000; }

// The low byte of each lane.
INLINE void store_bytes(void *to, Mask values) {
  typedef uint8_t Bytes __attribute__((vector_size(LANES)));
  Bytes low = __builtin_convertvector(values, Bytes);
  memcpy(to, &low, LANES);
}
