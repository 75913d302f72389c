/**
 * Runs dflow models on the JVM. Every package but those under {@code dflow.internal} is public API.
 */
package dflow;
