// Denormal numbers are a hundred times slower on many CPUs, and fading gradients are full of them.
// So the kernels take them for zero, and put the thread's mode back before they return.
#pragma once

#include <stdint.h>

typedef uint64_t FloatMode;

#if defined(__x86_64__)
#include <xmmintrin.h>

static inline FloatMode flush_denormals(void) {
  FloatMode before = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | 0x40 /* for operands too */ |
             (before & _MM_EXCEPT_MASK));
  return before;
}

static inline void restore_float_mode(FloatMode before) { _mm_setcsr((unsigned)before); }

#elif defined(__aarch64__)

static inline void restore_float_mode(FloatMode before) {
  __asm__ volatile("msr fpcr, %0" : : "r"(before) : "memory");
}

static inline FloatMode flush_denormals(void) {
  FloatMode before;
  __asm__ volatile("mrs %0, fpcr" : "=r"(before));
  restore_float_mode(1 << 24);
  return before;
}

#else

static inline FloatMode flush_denormals(void) { return 0; }
static inline void restore_float_mode(FloatMode before) { (void)before; }

#endif
