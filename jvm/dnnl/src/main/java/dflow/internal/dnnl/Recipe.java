package dflow.internal.dnnl;

import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_primitive_attr;
import org.bytedeco.dnnl.dnnl_primitive_desc;

/** A value that says which primitive is wanted. */
interface Recipe {
  /** oneDNN's ids for the arguments, in the order that the primitive is called with. */
  int[] arguments();

  /** Makes the primitive descriptor, and returns oneDNN's status. */
  int describe(
      dnnl_primitive_desc result,
      dnnl_engine engine,
      dnnl_primitive_attr attributes,
      Descriptors make);
}
