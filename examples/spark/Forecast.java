import dflow.Loss;
import dflow.Model;
import dflow.Optimizer;
import dflow.spark.SparkModel;
import dflow.spark.SparkTraining;
import java.nio.file.Path;
import java.util.concurrent.TimeoutException;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.StreamingQueryException;
import org.apache.spark.sql.streaming.Trigger;

/** Trains on simulated sensors, and scores them both as sequences and as a stream of events. */
public final class Forecast {
  private Forecast() {}

  /** Takes a model file with one number in and one out, and a folder to work in. */
  public static void main(String[] arguments) throws TimeoutException, StreamingQueryException {
    SparkSession spark = SparkSession.builder().getOrCreate();
    Path folder = Path.of(arguments[1]);
    Dataset<Row> sensors =
        spark
            .range(0, 40, 1, 2)
            .selectExpr(
                "id",
                "transform(sequence(0, 19), t -> sin(id + t / 2)) as x",
                "transform(sequence(1, 20), t -> sin(id + t / 2)) as next");

    Model untrained = Model.load(Path.of(arguments[0]));
    SparkModel model;
    try (SparkTraining training =
        SparkModel.of(untrained).train(sensors, "next", Loss.mse(), Optimizer.adam(0.03), 20, 0)) {
      double first = training.epoch();
      double last = first;
      for (int epoch = 1; epoch < 8; epoch++) {
        last = training.epoch();
      }
      System.out.println("The loss fell from " + first + " to " + last);
      model = SparkModel.of(training.model());
    }

    Dataset<Row> whole =
        model.predict(sensors).selectExpr("id", "posexplode(prediction) as (time, whole)");

    String source = folder.resolve("events").toString();
    Dataset<Row> events = sensors.selectExpr("id", "posexplode(x) as (time, x)");
    events.write().parquet(source);
    model
        .step(spark.readStream().schema(events.schema()).parquet(source), "id", "time")
        .writeStream()
        .option("checkpointLocation", folder.resolve("checkpoint").toString())
        .trigger(Trigger.AvailableNow())
        .format("memory")
        .queryName("forecasts")
        .start()
        .awaitTermination();

    long same =
        spark
            .table("forecasts")
            .join(whole, new String[] {"id", "time"})
            .where("abs(prediction[0] - whole[0]) < 1e-5")
            .count();
    System.out.println(same + " of 800 streamed forecasts match the whole sequences'");
    spark.stop();
  }
}
