// Which instructions the CPU has, and the operating system lets a program use.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// As in Cpu.java.
enum {
  WITH_AVX2 = 1,
  WITH_AVX_VNNI = 2,
  WITH_AVX512 = 4,
  WITH_AVX512_VNNI = 8,
  WITH_AVX512_BF16 = 16,
  WITH_AMX = 32,
  WITH_ARM_DOT = 64,
};

#if defined(__x86_64__)
#include <cpuid.h>

static inline bool all_of(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

// The bits are those of Intel's manual, under CPUID and XCR0.
static int find_instructions(void) {
  uint32_t a, b, c, d, basic, saved, later = 0;
  __cpuid(1, a, b, basic, d);
  // FMA, OSXSAVE and AVX
  if (!all_of(basic, 1 << 12 | 1 << 27 | 1 << 28) || __get_cpuid_max(0, 0) < 7) return 0;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  __cpuid_count(7, 0, a, b, c, d);
  if (a > 0) {
    uint32_t unused[3];
    __cpuid_count(7, 1, later, unused[0], unused[1], unused[2]);
  }
  // BMI1, AVX2 and BMI2
  if (!all_of(saved, 0x6) || !all_of(b, 1 << 3 | 1 << 5 | 1 << 8)) return 0;
  int found = WITH_AVX2 | (later >> 4 & 1 ? WITH_AVX_VNNI : 0);
  // F, DQ, CD, BW and VL
  if (!all_of(saved, 0xE0) || !all_of(b, 1 << 16 | 1 << 17 | 1 << 28 | 1 << 30 | 1u << 31)) {
    return found;
  }
  // AMX-BF16 and AMX-TILE
  bool amx = all_of(saved, 0x60000) && all_of(d, 1 << 22 | 1 << 24);
  return found | WITH_AVX512 | (c >> 11 & 1 ? WITH_AVX512_VNNI : 0) |
         (later >> 5 & 1 ? WITH_AVX512_BF16 : 0) | (amx ? WITH_AMX : 0);
}
#elif defined(__linux__)
#include <sys/auxv.h>

static int find_instructions(void) {
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? WITH_ARM_DOT : 0;
}
#else
static int find_instructions(void) { return WITH_ARM_DOT; }  // All of Apple's have it.
#endif

#if defined(__x86_64__) && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>

// Linux kills a process that uses AMX without having asked.
static bool ask_for_amx(void) {
  enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
  return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0;
}
#else
static bool ask_for_amx(void) { return true; }
#endif
