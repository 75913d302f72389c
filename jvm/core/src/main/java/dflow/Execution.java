package dflow;

/**
 * One kind of work that a layer did in one call.
 *
 * @param primitive such as {@code lstm}, {@code matmul} or {@code gather}
 * @param implementation the build of dflow's own kernels, such as {@code native:avx2}, or the GPU's
 *     library
 * @param layout {@code packed}, {@code int8} or {@code bfloat16} for the CPU's own layouts of
 *     weights, or {@code ab} for plain rows
 * @param seconds summed over the {@code calls}
 */
public record Execution(
    String layer,
    String primitive,
    String implementation,
    String layout,
    int calls,
    double seconds) {}
