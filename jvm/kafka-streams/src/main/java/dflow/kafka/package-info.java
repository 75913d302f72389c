/** Steps dflow models by key in Kafka Streams 4, with their states in its state stores. */
package dflow.kafka;
