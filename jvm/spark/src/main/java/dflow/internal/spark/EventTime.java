package dflow.internal.spark;

import static org.apache.spark.sql.functions.unix_micros;

import dflow.DflowException;
import dflow.ShapeException;
import dflow.internal.stream.Timing;
import java.io.Serializable;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RuntimeConfig;
import org.apache.spark.sql.catalyst.plans.logical.EventTimeWatermark;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * The column that orders a key's events. Its values count as ticks: microseconds of a timestamp, or
 * the whole numbers themselves.
 *
 * @param delay the watermark's, in milliseconds, or null unless events wait for one
 */
record EventTime(String column, boolean timestamp, Long delay, Timing timing)
    implements Serializable {
  static final long TICKS_PER_MILLI = 1000;

  /** The metadata by which Spark marks the column of {@code withWatermark}. */
  private static final String WATERMARK = "spark.watermarkDelayMs";

  private static final String CHECK =
      "spark.sql.streaming.statefulOperator.checkCorrectness.enabled";

  private static final List<DataType> WHOLE =
      List.of(DataTypes.LongType, DataTypes.IntegerType, DataTypes.ShortType, DataTypes.ByteType);

  static EventTime of(Dataset<Row> events, String column, Duration expiry) {
    StructField field = events.schema().fields()[Field.find(events.schema(), column)];
    boolean timestamp = field.dataType().equals(DataTypes.TimestampType);
    if (!timestamp && !WHOLE.contains(field.dataType())) {
      throw new ShapeException(
          "The time must be a timestamp or a whole number, but '%s' is %s. Cast it first.",
          column, field.dataType().simpleString());
    }
    if (expiry != null && (expiry.isNegative() || expiry.isZero())) {
      throw new DflowException("An expiry must be above 0, got " + expiry + ".");
    }
    if (expiry != null && !timestamp) {
      throw new DflowException(
          "An expiry needs a column of timestamps, but '%s' is %s. Use timestamp_seconds on it."
              .formatted(column, field.dataType().simpleString()));
    }
    // Stored events are sorted all at once, so no time among them can silence a key.
    TimeUnit unit = timestamp && events.isStreaming() ? TimeUnit.MICROSECONDS : null;
    long gap = expiry == null ? Timing.NEVER : TimeUnit.MICROSECONDS.convert(expiry);
    boolean waits = events.isStreaming() && field.metadata().contains(WATERMARK);
    Long delay = waits ? field.metadata().getLong(WATERMARK) : null;
    return new EventTime(column, timestamp, delay, new Timing(unit, gap));
  }

  boolean waits() {
    return delay != null;
  }

  Column ticks() {
    Column time = Columns.named(column);
    return timestamp ? unix_micros(time) : time.cast(DataTypes.LongType);
  }

  /** The schema with no watermark, which does not pass through a function with a state. */
  static StructType unmarked(StructType schema) {
    StructType result = new StructType();
    for (StructField field : schema.fields()) {
      MetadataBuilder metadata =
          new MetadataBuilder().withMetadata(field.metadata()).remove(WATERMARK);
      result = result.add(field.name(), field.dataType(), field.nullable(), metadata.build());
    }
    return result;
  }

  /**
   * Gives the results the events' watermark, so that a window can follow. A query's watermark is
   * the least of its nodes', so a node of our own would wait for results, which wait for the
   * watermark. Spark counts nodes with one id as one, and so ours takes the id of the events' node.
   */
  Dataset<Row> remarked(Dataset<Row> results) {
    // Spark assumes that such a function gives late rows, and would refuse the window. This one
    // gives each row in the first micro-batch whose watermark has passed it, which is in time.
    RuntimeConfig settings = results.sparkSession().conf();
    if (!settings.getAll().contains(CHECK)) {
      settings.set(CHECK, false);
    }
    EventTimeWatermark own =
        nearestWatermark(results.withWatermark(Columns.quoted(column), delay + " milliseconds"));
    UUID id = nearestWatermark(results).nodeId();
    return org.apache.spark.sql.classic.Dataset.ofRows(
        (org.apache.spark.sql.classic.SparkSession) results.sparkSession(),
        new EventTimeWatermark(id, own.eventTime(), own.delay(), own.child()));
  }

  private static EventTimeWatermark nearestWatermark(Dataset<Row> data) {
    LogicalPlan plan = data.queryExecution().analyzed();
    return (EventTimeWatermark) plan.find(node -> node instanceof EventTimeWatermark).get();
  }
}
