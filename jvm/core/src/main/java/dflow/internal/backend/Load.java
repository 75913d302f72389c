package dflow.internal.backend;

/**
 * The size of one call, by which a backend decides how to divide it.
 *
 * @param tokens the steps of the longest input, summed over the rows
 * @param weights the values in all matrices, each of which a token meets about once
 * @param widestMatrix the values in the largest of them
 * @param gradients how many values of gradient each shard would have to add to the others'
 * @param twoWay how many of the weights are in plain cells that run beside another direction
 */
public record Load(
    int rows, long tokens, long weights, long widestMatrix, long gradients, long twoWay) {}
