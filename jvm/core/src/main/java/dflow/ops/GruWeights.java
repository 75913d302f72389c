package dflow.ops;

/**
 * The weights of a {@link GruCell}, for inputs of width I and a state of width H. In each matrix
 * the input's rows come first.
 *
 * @param ruWeight {@code [I + H, 2H]}: the reset gate's columns, then the update gate's
 * @param cWeight {@code [I + H, H]}
 * @param ruBias {@code [2H]}
 * @param cBias {@code [H]}
 */
public record GruWeights(
    FloatArray ruWeight, FloatArray cWeight, FloatArray ruBias, FloatArray cBias) {}
