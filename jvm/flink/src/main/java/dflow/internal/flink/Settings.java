package dflow.internal.flink;

import dflow.Model;
import dflow.OtherModel;
import dflow.internal.stream.Timing;
import java.io.Serializable;

/**
 * What {@link dflow.flink.FlinkModel} sends to the task managers.
 *
 * @param waits whether events wait for the watermark
 */
public record Settings(
    Model model, String precision, Timing timing, OtherModel otherModel, boolean waits)
    implements Serializable {}
