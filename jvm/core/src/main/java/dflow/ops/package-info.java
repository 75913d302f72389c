/**
 * Operators from other libraries, with their meanings: ND4J's {@link dflow.ops.GruCell} and
 * TensorFlow's {@link dflow.ops.CudnnRnn}. They compute in float32, in a {@link dflow.Scope}.
 */
package dflow.ops;
