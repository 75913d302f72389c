package dflow.internal.dnnl;

import org.bytedeco.dnnl.global.dnnl;

/** The instructions that oneDNN found, and is allowed to use. */
final class Cpu {
  private static final int FOUND = dnnl.dnnl_get_effective_cpu_isa();

  private Cpu() {}

  static boolean hasOnlyAvx2() {
    return has(dnnl.dnnl_cpu_isa_avx2) && !has(dnnl.dnnl_cpu_isa_avx512_core);
  }

  static boolean hasBfloat16() {
    return has(dnnl.dnnl_cpu_isa_avx512_core_bf16);
  }

  /** Without the instruction, Java's fused multiply-add is a thousand times slower. */
  static boolean hasFusedMultiplyAdd() {
    return has(dnnl.dnnl_cpu_isa_avx2) || System.getProperty("os.arch").equals("aarch64");
  }

  static String describe() {
    if (has(dnnl.dnnl_cpu_isa_avx512_core)) {
      return hasBfloat16() ? "AVX-512 with BF16" : "AVX-512";
    }
    return hasOnlyAvx2() ? "AVX2" : "neither AVX2 nor AVX-512";
  }

  private static boolean has(int instructions) {
    return (FOUND & instructions) == instructions;
  }
}
