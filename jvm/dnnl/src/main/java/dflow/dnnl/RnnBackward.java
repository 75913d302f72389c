package dflow.dnnl;

import static dflow.internal.Arguments.given;

import dflow.internal.dnnl.Required;
import java.util.Collections;
import java.util.Map;

/**
 * The backward pass of a recurrent stack. It adds to the gradients of the weights and the bias, and
 * overwrites the others.
 *
 * @param hint the forward pass, in training
 * @param tensors a gradient for each of the hint's tensors. Those are added to the map, with the
 *     weight matrices in format {@code "any"} unless they are given: backward wants other layouts.
 */
public record RnnBackward(RnnForward hint, Map<Argument, MemoryDescriptor> tensors)
    implements RnnDescriptor {

  /** Refuses tensors that do not match the hint. */
  public RnnBackward {
    given("hint", hint);
    tensors = Required.arguments(tensors);
    for (Map.Entry<Argument, MemoryDescriptor> tensor : hint.tensors().entrySet()) {
      boolean matrix = RnnRules.MATRICES.contains(tensor.getKey());
      tensors.putIfAbsent(
          tensor.getKey(), matrix ? tensor.getValue().withFormat("any") : tensor.getValue());
    }
    tensors = Collections.unmodifiableMap(tensors);
    RnnRules.checkBackward(hint, tensors);
  }

  @Override
  public String toString() {
    return "%s backward %s %s"
        .formatted(RnnForward.word(hint.cell()), RnnForward.word(hint.direction()), tensors);
  }
}
