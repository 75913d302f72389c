package dflow;

/**
 * One kind of work that a layer did in one call.
 *
 * @param primitive such as {@code lstm}, {@code matmul} or {@code gather}
 * @param implementation oneDNN's name for the code that ran, or the build of dflow's own kernels,
 *     such as {@code native:avx2}
 * @param layout the weights' format, or else the data's, as oneDNN spells it; or {@code packed}
 * @param seconds summed over the {@code calls}
 */
public record Execution(
    String layer,
    String primitive,
    String implementation,
    String layout,
    int calls,
    double seconds) {}
