/**
 * Runs dflow models on the JVM. This package is the whole public API; {@code dflow.internal} is not
 * part of it.
 */
package dflow;
