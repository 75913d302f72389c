package dflow.internal.cpu;

import java.util.Locale;

/** The instructions that the kernels use. oneDNN's variable limits them as it limits oneDNN's. */
final class Cpu {
  // As in instructions.h.
  private static final int AVX2 = 1;
  private static final int AVX_VNNI = 2;
  private static final int AVX512 = 4;
  private static final int AVX512_VNNI = 8;
  private static final int AVX512_BF16 = 16;
  private static final int AMX = 32;
  private static final int ARM_DOT = 64;

  /** Null until the operating system has been asked. */
  private static Boolean amxGranted;

  private Cpu() {}

  /** The instructions that the environment allows, as bits. */
  static int allowed() {
    String limit = System.getenv("ONEDNN_MAX_CPU_ISA");
    limit = limit == null ? System.getenv("DNNL_MAX_CPU_ISA") : limit;
    return ARM_DOT
        | switch (String.valueOf(limit).toUpperCase(Locale.ROOT)) {
          case "SSE41", "AVX" -> 0;
          case "AVX2" -> AVX2;
          case "AVX2_VNNI", "AVX2_VNNI_2" -> AVX2 | AVX_VNNI;
          case "AVX512_CORE" -> AVX2 | AVX512;
          case "AVX512_CORE_VNNI" -> AVX2 | AVX512 | AVX512_VNNI;
          case "AVX512_CORE_BF16", "AVX512_CORE_FP16", "AVX10_1_512", "AVX10_2_512" -> ~AMX;
          default -> -1;
        };
  }

  static boolean hasAvx512() {
    return has(AVX512);
  }

  static boolean hasBfloat16() {
    return has(AVX512_BF16);
  }

  /** Has products in bfloat16 use AMX if they can. The answer stands, so that results repeat. */
  static synchronized void startAmx() {
    if (amxGranted == null && has(AMX)) {
      amxGranted = Native.startAmx();
    }
  }

  static synchronized String describe() {
    if (hasAvx512()) {
      String amx = Boolean.FALSE.equals(amxGranted) ? " and AMX, which was refused" : " and AMX";
      return "AVX-512" + (hasBfloat16() ? " with BF16" : "") + (has(AMX) ? amx : "");
    }
    return has(AVX2) ? "AVX2" : "neither AVX2 nor AVX-512";
  }

  private static boolean has(int instructions) {
    return (Native.INSTRUCTIONS & instructions) != 0;
  }
}
