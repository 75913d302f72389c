package dflow.internal.spark;

import static org.apache.spark.sql.functions.unix_micros;

import dflow.DflowException;
import dflow.ShapeException;
import java.io.Serializable;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * The column that orders a key's events. Its values count as ticks: microseconds of a timestamp, or
 * the whole numbers themselves.
 *
 * @param waits whether events wait for a watermark
 * @param expiry in ticks, or {@link #NEVER}
 */
record EventTime(String column, boolean timestamp, boolean waits, long expiry)
    implements Serializable {
  private static final long NEVER = Long.MAX_VALUE;
  static final long TICKS_PER_MILLI = 1000;

  /** The metadata by which Spark marks the column of {@code withWatermark}. */
  private static final String WATERMARK = "spark.watermarkDelayMs";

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
    if (expiry != null && (!timestamp || expiry.isNegative() || expiry.isZero())) {
      throw new DflowException("An expiry must be above 0, and needs a column of timestamps.");
    }
    boolean waits = events.isStreaming() && field.metadata().contains(WATERMARK);
    return new EventTime(
        column, timestamp, waits, expiry == null ? NEVER : TimeUnit.MICROSECONDS.convert(expiry));
  }

  /** The column with exactly this name, whatever characters it has. */
  static Column quoted(String name) {
    return functions.col("`" + name.replace("`", "``") + "`");
  }

  /** The schema with no watermark: events that waited come out behind it. */
  static StructType unmarked(StructType schema) {
    StructType result = new StructType();
    for (StructField field : schema.fields()) {
      MetadataBuilder metadata =
          new MetadataBuilder().withMetadata(field.metadata()).remove(WATERMARK);
      result = result.add(field.name(), field.dataType(), field.nullable(), metadata.build());
    }
    return result;
  }

  Column ticks() {
    return timestamp ? unix_micros(quoted(column)) : quoted(column).cast(DataTypes.LongType);
  }

  /** Whether a key that was last stepped at {@code last} has expired by {@code now}. */
  boolean expired(long last, long now) {
    return expiry != NEVER && now - last > expiry;
  }
}
