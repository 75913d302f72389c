/** Steps dflow models by key in Flink 2, with their states in Flink's keyed store. */
package dflow.flink;
