package dflow.internal.graph;

import dflow.internal.backend.CellWeights;
import dflow.internal.backend.Tensor;
import java.util.List;

/** A program's numbers on a device, in the order of its parameters and of its cells. */
public record Weights(List<Tensor> parameters, List<CellWeights> cells) {}
