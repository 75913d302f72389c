package dflow.internal.cpu;

import org.bytedeco.dnnl.global.dnnl;

/** The instructions that oneDNN found, and is allowed to use. */
final class Cpu {
  private static final int FOUND = dnnl.dnnl_get_effective_cpu_isa();

  private Cpu() {}

  /** 2 with AVX-512, 1 with AVX2 alone, and otherwise 0. */
  static int level() {
    return has(dnnl.dnnl_cpu_isa_avx512_core) ? 2 : has(dnnl.dnnl_cpu_isa_avx2) ? 1 : 0;
  }

  static boolean hasBfloat16() {
    return has(dnnl.dnnl_cpu_isa_avx512_core_bf16);
  }

  /** Whether the instructions of that level include the dot product of bytes. */
  static boolean hasVnni() {
    return has(level() == 2 ? dnnl.dnnl_cpu_isa_avx512_core_vnni : dnnl.dnnl_cpu_isa_avx2_vnni);
  }

  static String describe() {
    if (level() == 2) {
      return hasBfloat16() ? "AVX-512 with BF16" : "AVX-512";
    }
    return level() == 1 ? "AVX2" : "neither AVX2 nor AVX-512";
  }

  private static boolean has(int instructions) {
    return (FOUND & instructions) == instructions;
  }
}
