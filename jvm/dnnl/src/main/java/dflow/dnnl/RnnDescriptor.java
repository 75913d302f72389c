package dflow.dnnl;

import java.util.Map;

/** A recurrent operation of fixed sizes, as an immutable value. */
public sealed interface RnnDescriptor permits RnnForward, RnnBackward {
  /** Every tensor of the operation. */
  Map<Argument, MemoryDescriptor> tensors();
}
