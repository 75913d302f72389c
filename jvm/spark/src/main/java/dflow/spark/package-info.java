/** Scores, streams and trains dflow models on Spark 4, inside the executors' JVMs. */
package dflow.spark;
