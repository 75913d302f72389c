package dflow;

/**
 * One step of one stream.
 *
 * @param output the caller's own array
 * @param state what to pass to the next step
 */
public record Step(float[] output, State state) {}
