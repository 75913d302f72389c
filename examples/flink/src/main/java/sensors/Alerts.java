package sensors;

import dflow.Event;
import dflow.Model;
import dflow.Outcome;
import dflow.flink.FlinkModel;
import java.nio.file.Path;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Raises an alert when a sensor's readings jump. docs/flink.md fits the model. */
public final class Alerts {
  /** One sensor's value at a time, in milliseconds. */
  public record Reading(String sensor, long time, float value) {}

  private Alerts() {}

  /** Takes the model's file. */
  public static void main(String[] arguments) throws Exception {
    StreamExecutionEnvironment job = StreamExecutionEnvironment.getExecutionEnvironment();
    job.setParallelism(1);
    KeyedStream<Reading, String> bySensor =
        readings(job)
            .assignTimestampsAndWatermarks(
                WatermarkStrategy.<Reading>forBoundedOutOfOrderness(Duration.ofSeconds(5))
                    .withTimestampAssigner((reading, none) -> reading.time()))
            .keyBy(Reading::sensor);
    FlinkModel.of(Model.load(Path.of(arguments[0])))
        .expiry(Duration.ofHours(1))
        .step(bySensor, reading -> Event.vector(reading.value()), Alerts::alert)
        .uid("faults")
        .print();
    job.execute("alerts");
  }

  private static String alert(Reading reading, Outcome outcome) {
    if (!outcome.ok()) {
      return reading.sensor() + ": " + outcome.describe();
    }
    return outcome.label().equals("jump") ? reading.sensor() + " jumps at " + reading.time() : null;
  }

  /** These stand for a real source. The fridge's come out of order, and one of them twice. */
  private static DataStream<Reading> readings(StreamExecutionEnvironment job) {
    return job.fromData(
        new Reading("oven", 1000, 1.0f),
        new Reading("fridge", 2000, -1.1f),
        new Reading("fridge", 1000, -1.0f),
        new Reading("oven", 2000, 1.1f),
        new Reading("oven", 3000, -1.0f),
        new Reading("fridge", 2000, -1.1f));
  }
}
