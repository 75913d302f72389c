// The methods of Native.java.
#include <jni.h>
#include <string.h>

#include "commands.h"
#include "instructions.h"
#include "team.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#define NATIVE(Result, name, ...)                                 \
  JNIEXPORT Result JNICALL Java_dflow_internal_cpu_Native_##name( \
      __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jclass owner, ##__VA_ARGS__)

#if defined(__x86_64__)
extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels;
static const Kernels *const BUILDS[] = {&baseline_kernels, &avx2_kernels, &avx512_kernels};
#else
extern const Kernels neon_kernels;
static const Kernels *const BUILDS[] = {&neon_kernels};
#endif

static const Kernels *kernels;

NATIVE(jint, choose, jint allowed) {
  int found = find_instructions() & allowed;
  int level = found & WITH_AVX512 ? 2 : found & WITH_AVX2 ? 1 : 0;
  kernels = BUILDS[level];
  has_byte_dots = found & (level == 2 ? WITH_AVX512_VNNI : WITH_AVX_VNNI | WITH_ARM_DOT);
  has_pair_dots = found & WITH_AVX512_BF16;
  return found;
}

NATIVE(jboolean, startAmx) { return has_amx = ask_for_amx(); }

NATIVE(jstring, name) { return (*env)->NewStringUTF(env, kernels->name); }

NATIVE(jint, lanes) { return kernels->lanes; }

NATIVE(jstring, functions) { return (*env)->NewStringUTF(env, kernels->functions); }

// The commands are copied to the start of the room, and the rest of it is their scratch.
NATIVE(jlong, run, jintArray commands, jint length, jlong team, jlong room, jlong floats) {
  Size start = (length + 15) / 16 * 16, *words = (Size *)room;
  if (start > floats) return start;
  (*env)->GetIntArrayRegion(env, commands, 0, length, (jint *)words);
  Size need = start + commands_need(kernels, words, length / 2);
  if (need > floats) return need;
  commands_run(kernels, words, length / 2, (Team *)team, (float *)room + start);
  return 0;
}

static bool all_finite(const float *values, Size size) {
  uint32_t carried = 0;
  for (Size at = 0; at < size; at++) {
    uint32_t bits;
    memcpy(&bits, values + at, sizeof bits);
    carried |= (bits & 0x7F800000) + 0x00800000;  // Only a full exponent carries into the sign.
  }
  return !(carried >> 31);
}

NATIVE(jint, exchange, jobjectArray states, jint rows, jintArray slices, jlong batch,
       jboolean gathers) {
  jint length = (*env)->GetArrayLength(env, slices), first_bad = -1;
  jint *table = (*env)->GetIntArrayElements(env, slices, 0);
  for (jint row = 0; table && row < rows; row++) {
    jfloatArray array = (*env)->GetObjectArrayElement(env, states, row);
    float *state = (*env)->GetPrimitiveArrayCritical(env, array, 0);
    if (!state) break;
    Size done = 0;
    for (jint at = 0; at < length; done += table[at + 1], at += 2) {
      Size width = table[at + 1];
      float *own = state + table[at], *shared = (float *)batch + done * rows + row * width;
      memcpy(gathers ? shared : own, gathers ? own : shared, width * sizeof(float));
    }
    if (!gathers && first_bad < 0 && !all_finite(state, done)) first_bad = row;
    (*env)->ReleasePrimitiveArrayCritical(env, array, state, gathers ? JNI_ABORT : 0);
    (*env)->DeleteLocalRef(env, array);
  }
  if (table) (*env)->ReleaseIntArrayElements(env, slices, table, JNI_ABORT);
  return first_bad;
}

NATIVE(jlong, address, jobject buffer) {
  return (jlong)(*env)->GetDirectBufferAddress(env, buffer);
}

NATIVE(jlong, teamBytes) { return team_bytes(); }
NATIVE(void, openTeam, jlong team, jint members) { team_open((void *)team, members); }
NATIVE(jboolean, serve, jlong team, jint member) { return team_serve((Team *)team, member); }
NATIVE(void, post, jlong team, jint parts) { team_post((Team *)team, parts); }
NATIVE(void, join, jlong team) { team_join((Team *)team); }
NATIVE(void, dismiss, jlong team) { team_dismiss((Team *)team); }
NATIVE(void, closeTeam, jlong team) { team_close((Team *)team); }

NATIVE(jint, swapSetting, jlong getter, jlong setter, jint value) {
  int before = ((int (*)(void))getter)();
  if (before != value) ((void (*)(int))setter)(value);
  return before;
}

NATIVE(void, preferHugePages, jlong address, jlong bytes) {
#ifdef __linux__
  madvise((void *)address, bytes, MADV_HUGEPAGE);
#else
  (void)address, (void)bytes;
#endif
}
