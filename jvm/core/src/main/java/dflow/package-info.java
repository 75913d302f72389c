/**
 * Runs dflow models on the JVM. With {@code dflow.ops} and {@code dflow.dnnl} it is the public API;
 * {@code dflow.internal} is not part of it.
 */
package dflow;
