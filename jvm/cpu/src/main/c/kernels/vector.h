// A vector of LANES floats. Only this file, dots.h and amx.h know one CPU from another. Any LANES
// compiles for any CPU, which is how the tests reach 16 lanes without AVX-512.
#pragma once

#include <string.h>

#include "../commands.h"

#if LANES == 16 && defined(__AVX512F__)
#define AVX512
#include <immintrin.h>
#elif LANES == 8 && defined(__AVX2__)
#define AVX2
#include <immintrin.h>
#endif

#if defined(__x86_64__) && LANES < 16
#define REGISTERS 16
#else
#define REGISTERS 32
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int32_t Mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef double Doubles __attribute__((vector_size(8 * LANES)));
typedef Vector Unaligned __attribute__((aligned(4)));

#if LANES == 16
#define EACH_LANE 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif LANES == 8
#define EACH_LANE 0, 1, 2, 3, 4, 5, 6, 7
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define EACH_LANE 0, 1, 2, 3
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#endif

INLINE Size least(Size a, Size b) { return a < b ? a : b; }
INLINE Size most(Size a, Size b) { return a > b ? a : b; }
INLINE Size divide_up(Size size, Size by) { return (size + by - 1) / by; }
INLINE Size round_up(Size size, Size to) { return divide_up(size, to) * to; }

// Where a part starts, when `size` things are shared evenly.
INLINE Size cut(Size size, Size part, Size parts) { return size * part / parts; }

INLINE Vector splat(float value) { return value - (Vector){0}; }
INLINE Mask lane_numbers(void) { return (Mask){EACH_LANE}; }
INLINE Vector load(const float *at) { return *(const Unaligned *)at; }
INLINE void store(float *at, Vector value) { *(Unaligned *)at = value; }

// The first `count` values, or LANES if that is fewer. The other lanes are 0.
INLINE Vector load_some(const float *at, Size count) {
  if (count >= LANES) return load(at);
#if defined(AVX512)
  return _mm512_maskz_loadu_ps((1u << count) - 1, at);
#elif defined(AVX2)
  return _mm256_maskload_ps(at, (__m256i)(lane_numbers() < (int)count));
#else
  Vector value = {0};
  for (int lane = 0; lane < count; lane++) value[lane] = at[lane];
  return value;
#endif
}

INLINE void store_some(float *at, Vector value, Size count) {
  if (count >= LANES) {
    store(at, value);
    return;
  }
#if defined(AVX512)
  _mm512_mask_storeu_ps(at, (1u << count) - 1, value);
#else  // AVX2 has a masked store, but AMD's CPUs take longer over it than over this.
  UNROLLED
  for (int lane = 0; lane < LANES - 1; lane++) {
    if (lane < count) at[lane] = value[lane];
  }
#endif
}

// Copies as many whole vectors as there are, and gives the count of their values.
INLINE Size copy_vectors(float *to, const float *from, Size count) {
  Size at = 0;
  for (; at + 4 * LANES <= count; at += 4 * LANES) {
    UNROLLED
    for (int next = 0; next < 4 * LANES; next += LANES)
      store(to + at + next, load(from + at + next));
    __asm__ volatile("");  // Or the compiler calls memmove, which is slower on short rows.
  }
  for (; at + LANES <= count; at += LANES) {
    store(to + at, load(from + at));
    __asm__ volatile("");
  }
  return at;
}

INLINE void copy_floats(float *to, const float *from, Size count) {
  Size at = copy_vectors(to, from, count);
  if (at < count) store_some(to + at, load_some(from + at, count - at), count - at);
}

// The same into scratch, where zeros may fill up the last vector.
INLINE void load_floats(float *to, const float *from, Size count) {
  Size at = copy_vectors(to, from, count);
  if (at < count) store(to + at, load_some(from + at, count - at));
}

// Starts to bring values into the nearest cache.
INLINE void fetch(const float *at, Size count) {
  for (Size done = 0; done < count; done += 16) __builtin_prefetch(at + done);
}

INLINE void clear_floats(float *at, Size count) {
  if (count) memset(at, 0, count * sizeof(float));
}

INLINE Vector pick(Mask condition, Vector yes, Vector no) {
  return (Vector)((condition & (Mask)yes) | (~condition & (Mask)no));
}

// Both give `x` if it is NaN.
INLINE Vector at_least(Vector bound, Vector x) { return pick(bound > x, bound, x); }
INLINE Vector at_most(Vector bound, Vector x) { return pick(bound < x, bound, x); }
INLINE Vector clamp(Vector x, float low, float high) {
  return at_most(splat(high), at_least(splat(low), x));
}

INLINE Vector one_if(Mask condition) { return (Vector)(condition & (Mask)splat(1)); }
INLINE Vector absolute(Vector x) { return (Vector)((Mask)x & INT32_MAX); }

// The vector of an expression in `lane`.
#define EACH_LANE_OF(value)                                       \
  ({                                                              \
    Vector lanes;                                                 \
    UNROLLED                                                      \
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = value; \
    lanes;                                                        \
  })

INLINE Vector square_root(Vector x) { return EACH_LANE_OF(__builtin_sqrtf(x[lane])); }

// NaN if either is.
INLINE Vector maximum_of(Vector x, Vector y) { return pick((y > x) | (y != y), y, x); }

INLINE Doubles widen(Vector x) { return __builtin_convertvector(x, Doubles); }
INLINE Vector narrow(Doubles x) { return __builtin_convertvector(x, Vector); }

INLINE double sum_of_lanes(Doubles x) {
  UNROLLED
  for (int half = LANES / 2; half > 0; half /= 2) {
    UNROLLED
    for (int lane = 0; lane < half; lane++) x[lane] += x[lane + half];
  }
  return x[0];
}

INLINE float total_of_lanes(Vector x) {
  UNROLLED
  for (int lanes = LANES; lanes > 1; lanes /= 2) {
    x = __builtin_shufflevector(x, x, LOW_HALVES) + __builtin_shufflevector(x, x, HIGH_HALVES);
  }
  return x[0];
}

INLINE float largest_lane(Vector x) {
  UNROLLED
  for (int lanes = LANES; lanes > 1; lanes /= 2) {
    x = at_least(__builtin_shufflevector(x, x, LOW_HALVES),
                 __builtin_shufflevector(x, x, HIGH_HALVES));
  }
  return x[0];
}

// Each round interleaves the upper rows with the lower, and log2(LANES) of them transpose.
INLINE void transpose(Vector rows[LANES]) {
  UNROLLED
  for (int round = 1; round < LANES; round *= 2) {
    Vector next[LANES];
    UNROLLED
    for (int row = 0; row < LANES / 2; row++) {
      next[2 * row] = __builtin_shufflevector(rows[row], rows[row + LANES / 2], LOW_HALVES);
      next[2 * row + 1] = __builtin_shufflevector(rows[row], rows[row + LANES / 2], HIGH_HALVES);
    }
    UNROLLED
    for (int row = 0; row < LANES; row++) rows[row] = next[row];
  }
}

// Hands out scratch, a cache line at a time. With no memory it only measures.
typedef struct {
  float *memory;
  Size used;
} Room;

INLINE float *take(Room *room, Size floats) {
  Size start = room->used;
  room->used += round_up(floats, 16);
  return room->memory ? room->memory + start : 0;
}

// A stride for rows of scratch. An odd number of cache lines spreads them over the cache's sets.
INLINE Size odd_stride(Size width) { return round_up(width, 16) | 16; }
