package dflow.internal.spark;

import static dflow.internal.Arguments.given;
import static dflow.internal.spark.EventTime.TICKS_PER_MILLI;

import dflow.OtherModel;
import dflow.Outcome;
import dflow.ShapeException;
import dflow.internal.stream.Lane;
import dflow.internal.stream.Outcomes;
import dflow.internal.stream.Sequencer;
import dflow.internal.stream.StateLayout;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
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
 * <p>Checkpoints outlive releases, so the stored row must not change: a {@link StoredState}, the
 * ticks of the last stepped event or null, and, under a watermark, the {@link WaitingRows}. An
 * event is a row of the data with its ticks appended.
 */
public final class KeyStepper implements FlatMapGroupsWithStateFunction<Row, Row, Row, Row> {
  private static final long serialVersionUID = 1L;
  static final String TICKS = "_dflow_ticks";

  private final Shipment model;
  private final Wiring wiring;
  private final StructType event;

  /** The columns of the keys, the time and the inputs. */
  private final HashSet<String> needed = new HashSet<>();

  private final EventTime time;
  private final OtherModel otherModel;

  // Each task has its own copy of this function.
  private transient Sequencer sequencer;
  private transient WaitingRows waitingRows;

  private KeyStepper(
      Shipment model,
      Wiring wiring,
      StructType event,
      List<String> keys,
      EventTime time,
      OtherModel otherModel) {
    this.model = model;
    this.wiring = wiring;
    this.event = event;
    this.time = time;
    this.otherModel = otherModel;
    needed.addAll(keys);
    needed.add(time.column());
    for (Field input : wiring.inputs()) {
      input.positions().forEach(position -> needed.add(event.fieldNames()[position]));
    }
  }

  /** The query that steps the events. A null expiry means never. */
  public static Dataset<Row> apply(
      Shipment model,
      StateLayout layout,
      Wiring wiring,
      Dataset<Row> events,
      List<String> keys,
      String timeColumn,
      Duration expiry,
      OtherModel otherModel) {
    if (given("keys", keys).isEmpty()) {
      throw new ShapeException("Name at least one column as the key.");
    }
    StructType data = events.schema();
    EventTime time = EventTime.of(events, timeColumn, expiry);
    Dataset<Row> timed = events.withColumn(TICKS, time.ticks());
    Column[] grouping = new Column[keys.size()];
    for (int at = 0; at < grouping.length; at++) {
      StructField key = data.fields()[Field.find(data, keys.get(at))];
      Column column = Columns.named(key.name());
      Column normalized = Columns.normalized(column, key.dataType());
      grouping[at] = normalized == column ? column : normalized.as("_dflow_key_" + at);
    }
    StructType stored =
        new StructType()
            .add("state", StoredState.type(layout, otherModel, keys))
            .add("last", DataTypes.LongType);
    if (time.waits()) {
      stored = stored.add("waiting", WaitingRows.type(timed.schema()));
    }
    StructType result = new StructType();
    for (StructField field : EventTime.unmarked(data).fields()) {
      // An event that waited has null in a column that was added meanwhile.
      boolean nullable = field.nullable() || time.waits();
      result = result.add(field.name(), field.dataType(), nullable, field.metadata());
    }
    result = wiring.after(result);
    Dataset<Row> results =
        timed
            .groupBy(grouping)
            .as(Encoders.row(timed.select(grouping).schema()), Encoders.row(timed.schema()))
            .flatMapGroupsWithState(
                new KeyStepper(model, wiring, timed.schema(), keys, time, otherModel),
                OutputMode.Append(),
                Encoders.row(stored),
                Encoders.row(result),
                time.waits()
                    ? GroupStateTimeout.EventTimeTimeout()
                    : GroupStateTimeout.NoTimeout());
    return time.waits() ? time.remarked(results) : results;
  }

  @Override
  public Iterator<Row> call(Row key, Iterator<Row> arrived, GroupState<Row> store) {
    if (sequencer == null) {
      sequencer = new Sequencer(Networks.forTask(model), time.timing(), otherModel);
      waitingRows = time.waits() ? new WaitingRows(event, needed) : null;
    }
    Lane<Row> lane = resume(store);
    List<Row> results = new ArrayList<>();
    while (arrived.hasNext()) {
      Row row = arrived.next();
      if (!row.isNullAt(event.size() - 1) && !key.anyNull()) {
        lane.events.add(entry(row));
      } else {
        results.add(result(row, Outcomes.UNPLACED));
      }
    }
    long watermark =
        time.waits() ? store.getCurrentWatermarkMs() * TICKS_PER_MILLI : Long.MAX_VALUE;
    List<Lane.Entry<Row>> waiting = lane.holdBack(watermark);
    sequencer.run(List.of(lane), row -> Field.event(wiring.inputs(), row));
    for (Lane.Entry<Row> entry : lane.events) {
      results.add(result(entry.value, entry.outcome));
    }
    keep(store, lane, waiting, watermark);
    return results.iterator();
  }

  private Lane<Row> resume(GroupState<Row> store) {
    if (!store.exists()) {
      return sequencer.resume(null, null);
    }
    Row row = store.get();
    StoredState stored = StoredState.read((Blob) row.get(0));
    Lane<Row> lane = sequencer.resume(stored.state(), (Long) row.get(1));
    if (time.waits()) {
      waitingRows
          .read((Blob) row.get(2), stored.columns())
          .forEach(waiting -> lane.events.add(entry(waiting)));
    }
    return lane;
  }

  private void keep(
      GroupState<Row> store, Lane<Row> lane, List<Lane.Entry<Row>> waiting, long watermark) {
    Long last = lane.last();
    if (waiting.isEmpty()
        && (last == null || time.waits() && time.timing().expired(last, watermark))) {
      store.remove();
      return;
    }
    byte[] state = last == null ? null : sequencer.state(lane);
    Blob stored = new StoredState(state, waiting.isEmpty() ? null : waitingRows.columns).write();
    if (!time.waits()) {
      store.update(RowFactory.create(stored, last));
      return;
    }
    Blob rows = waitingRows.write(waiting.stream().map(entry -> entry.value).toList());
    store.update(RowFactory.create(stored, last, rows));
    // Spark calls again once the watermark is past this millisecond.
    long due =
        waiting.isEmpty()
            ? last / TICKS_PER_MILLI + time.timing().expiry() / TICKS_PER_MILLI
            : (waiting.get(0).time - 1) / TICKS_PER_MILLI;
    store.setTimeoutTimestamp(Math.max(due, Math.max(1, store.getCurrentWatermarkMs())));
  }

  private Row result(Row row, Outcome outcome) {
    Object[] values =
        wiring.values(
            port -> outcome.outputs().get(port.name()),
            port -> outcome.labels().get(port.name()),
            outcome.describe());
    return Wiring.extended(row, event.size() - 1, values);
  }

  private Lane.Entry<Row> entry(Row row) {
    return new Lane.Entry<>(ticks(row), row);
  }

  private long ticks(Row row) {
    return row.getLong(event.size() - 1);
  }
}
