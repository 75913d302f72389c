/**
 * Takes and returns the arrays of ND4J, DJL and TensorFlow Java. Each class needs only its own
 * library on the class path.
 */
package dflow.interop;
