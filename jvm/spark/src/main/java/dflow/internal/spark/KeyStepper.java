package dflow.internal.spark;

import static dflow.internal.Arguments.given;
import static dflow.internal.spark.EventTime.TICKS_PER_MILLI;

import dflow.OtherModel;
import dflow.ShapeException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.api.java.function.FlatMapGroupsWithStateFunction;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.streaming.GroupState;
import org.apache.spark.sql.streaming.GroupStateTimeout;
import org.apache.spark.sql.streaming.OutputMode;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * Puts each key's events in order, and keeps its progress in Spark's store.
 *
 * <p>Checkpoints outlive releases, so the stored row must not change: the state's bytes and the
 * ticks of the last stepped event, both null before the first; and, under a watermark, the events
 * that wait. An event is a row of the data with its ticks appended.
 */
public final class KeyStepper implements FlatMapGroupsWithStateFunction<Row, Row, Row, Row> {
  private static final long serialVersionUID = 1L;
  private static final String TICKS = "_dflow_ticks";

  private final Shipment model;
  private final Wiring wiring;
  private final StructType keys;
  private final EventTime time;
  private final OtherModel otherModel;

  /** Checks the columns. A null expiry means never. */
  public KeyStepper(
      Shipment model,
      Wiring wiring,
      Dataset<Row> events,
      List<String> keys,
      String time,
      Duration expiry,
      OtherModel otherModel) {
    if (given("keys", keys).isEmpty()) {
      throw new ShapeException("Name at least one column as the key.");
    }
    StructType schema = events.schema();
    this.model = model;
    this.wiring = wiring;
    this.keys =
        new StructType(
            keys.stream()
                .map(key -> schema.fields()[Field.find(schema, key)])
                .toArray(StructField[]::new));
    this.time = EventTime.of(events, time, expiry);
    this.otherModel = otherModel;
  }

  /** The query that runs this function. */
  public Dataset<Row> apply(Dataset<Row> events) {
    Dataset<Row> timed = events.withColumn(TICKS, time.ticks());
    StructType stored =
        new StructType().add("state", DataTypes.BinaryType).add("last", DataTypes.LongType);
    if (time.waits()) {
      stored = stored.add("waiting", DataTypes.createArrayType(EventTime.unmarked(timed.schema())));
    }
    StructType result =
        Wiring.add(EventTime.unmarked(wiring.schema()), "status", DataTypes.StringType);
    return timed
        .groupBy(Arrays.stream(keys.fieldNames()).map(EventTime::quoted).toArray(Column[]::new))
        .as(Encoders.row(keys), Encoders.row(timed.schema()))
        .flatMapGroupsWithState(
            this,
            OutputMode.Append(),
            Encoders.row(stored),
            Encoders.row(result),
            time.waits() ? GroupStateTimeout.EventTimeTimeout() : GroupStateTimeout.NoTimeout());
  }

  @Override
  public Iterator<Row> call(Row key, Iterator<Row> arrived, GroupState<Row> store) {
    Row stored = store.exists() ? store.get() : null;
    List<Row> events = new ArrayList<>();
    if (stored != null && time.waits()) {
      events.addAll(stored.getList(2));
    }
    List<Row> results = new ArrayList<>();
    while (arrived.hasNext()) {
      Row event = arrived.next();
      if (key.anyNull() || event.isNullAt(wiring.kept())) {
        results.add(wiring.extend(event, null, 0, "rejected: The key or the time is null."));
      } else {
        events.add(event);
      }
    }
    events.sort(Comparator.comparingLong(this::ticks));
    long watermark =
        time.waits() ? store.getCurrentWatermarkMs() * TICKS_PER_MILLI : Long.MAX_VALUE;
    int ready = (int) events.stream().filter(event -> ticks(event) <= watermark).count();
    KeyProgress progress =
        Networks.with(
            model,
            network -> {
              KeyProgress stepping = new KeyProgress(network, wiring, time, stored, otherModel);
              events
                  .subList(0, ready)
                  .forEach(event -> results.add(stepping.step(event, ticks(event))));
              return stepping;
            });
    keep(store, progress, events.subList(ready, events.size()), watermark);
    return results.iterator();
  }

  private void keep(
      GroupState<Row> store, KeyProgress progress, List<Row> waiting, long watermark) {
    Long last = progress.last();
    if (waiting.isEmpty() && (last == null || time.waits() && time.expired(last, watermark))) {
      store.remove();
    } else if (!time.waits()) {
      store.update(RowFactory.create(progress.bytes(), last));
    } else {
      store.update(RowFactory.create(progress.bytes(), last, waiting.toArray()));
      // Spark calls again once the watermark is past this millisecond.
      long due =
          waiting.isEmpty()
              ? last / TICKS_PER_MILLI + time.expiry() / TICKS_PER_MILLI
              : (ticks(waiting.get(0)) - 1) / TICKS_PER_MILLI;
      store.setTimeoutTimestamp(Math.max(due, Math.max(1, store.getCurrentWatermarkMs())));
    }
  }

  private long ticks(Row event) {
    return event.getLong(wiring.kept());
  }
}
