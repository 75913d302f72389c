package dflow.internal.kafka;

import dflow.Model;
import dflow.OtherModel;
import dflow.internal.stream.Timing;

/**
 * The choices of a {@link dflow.kafka.KafkaModel}.
 *
 * @param grace in milliseconds, or null unless records wait
 */
public record Settings(
    Model model, String precision, Timing timing, OtherModel otherModel, Long grace) {}
