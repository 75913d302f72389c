/**
 * oneDNN's recurrent primitives, under oneDNN's names. {@link dflow.dnnl.MemoryDescriptor} and
 * {@link dflow.dnnl.RnnDescriptor} are immutable values. An {@link dflow.dnnl.Engine} makes memory
 * and primitives from them, which its scope owns. Every misuse is a {@link dflow.DflowException}.
 */
package dflow.dnnl;
