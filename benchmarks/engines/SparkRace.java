import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.udf;

import dflow.spark.SparkModel;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.UUID;
import java.util.stream.LongStream;
import org.apache.spark.api.java.function.FlatMapGroupsWithStateFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.streaming.GroupState;
import org.apache.spark.sql.streaming.GroupStateTimeout;
import org.apache.spark.sql.streaming.OutputMode;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import scala.collection.Seq;

/** A streaming query on one core, with a window of the events in each micro-batch. */
final class SparkRace {
  private static final StructType EVENT = StructType.fromDDL("key long, time long, x array<float>");
  private static final String SOURCE = Race.FOLDER.resolve("events").toString();

  private SparkRace() {}

  public static void main(String[] arguments) throws Exception {
    SparkSession spark =
        SparkSession.builder()
            .master("local[1]")
            .config("spark.ui.enabled", false)
            .config("spark.log.level", "ERROR")
            .config("spark.sql.shuffle.partitions", 1)
            .getOrCreate();
    for (long first = 0; first < Race.EVENTS; first += Race.WINDOW) {
      List<Row> rows =
          LongStream.range(first, first + Race.WINDOW)
              .mapToObj(event -> RowFactory.create(Race.key(event), event, Race.values(event)))
              .toList();
      spark.createDataFrame(rows, EVENT).coalesce(1).write().mode("append").parquet(SOURCE);
    }
    Race.report("Spark", contender -> run(spark, contender));
    spark.stop();
  }

  private static void run(SparkSession spark, Race.Contender contender) throws Exception {
    Dataset<Row> events =
        spark.readStream().schema(EVENT).option("maxFilesPerTrigger", 1).parquet(SOURCE);
    Dataset<Row> outputs =
        contender == Race.Contender.DFLOW
            ? SparkModel.of(Race.MODEL).step(events, "key", "time")
            : events
                .groupBy("key")
                .as(Encoders.LONG(), Encoders.row(EVENT))
                .flatMapGroupsWithState(
                    new ByHand(contender == Race.Contender.EMPTY),
                    OutputMode.Append(),
                    Encoders.BINARY(),
                    Encoders.row(
                        EVENT.add(
                            "prediction", DataTypes.createArrayType(DataTypes.FloatType, false))),
                    GroupStateTimeout.NoTimeout());
    UDF1<Float, Float> tick = first -> Race.tick(new float[] {first})[0];
    outputs
        .withColumn("tick", udf(tick, DataTypes.FloatType).apply(col("prediction").getItem(0)))
        .writeStream()
        .format("noop")
        .option("checkpointLocation", Race.FOLDER.resolve(UUID.randomUUID().toString()).toString())
        .trigger(Trigger.AvailableNow())
        .start()
        .awaitTermination();
  }

  private record ByHand(boolean empty)
      implements FlatMapGroupsWithStateFunction<Long, Row, byte[], Row> {
    @Override
    public Iterator<Row> call(Long key, Iterator<Row> arrived, GroupState<byte[]> store) {
      List<Row> events = new ArrayList<>();
      arrived.forEachRemaining(events::add);
      if (empty) {
        return events.stream().map(row -> result(row, new float[Race.HIDDEN])).iterator();
      }
      events.sort(Comparator.comparingLong(row -> row.getLong(1)));
      byte[] stored = store.exists() ? store.get() : null;
      List<Row> results = new ArrayList<>();
      for (Row row : events) {
        Seq<Float> boxed = row.getSeq(2);
        float[] values = new float[Race.INPUTS];
        for (int column = 0; column < values.length; column++) {
          values[column] = boxed.apply(column);
        }
        stored = OnnxCell.SHARED.step(stored, row.getLong(1), values);
        results.add(result(row, OnnxCell.SHARED.output()));
      }
      store.update(stored);
      return results.iterator();
    }

    private static Row result(Row row, float[] output) {
      return RowFactory.create(row.get(0), row.get(1), row.get(2), output);
    }
  }
}
