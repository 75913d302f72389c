package dflow.spark;

import dflow.DflowException;
import dflow.Gradient;
import dflow.Loss;
import dflow.Model;
import dflow.Optimizer;
import dflow.Scope;
import dflow.ShapeException;
import dflow.Training;
import dflow.internal.spark.Field;
import dflow.internal.spark.Shard;
import dflow.internal.spark.Shipment;
import java.util.List;
import java.util.function.Supplier;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.storage.StorageLevel;

/**
 * Synchronous data-parallel training. Start one with {@link SparkModel#train}.
 *
 * <p>Each update is one Spark job: the driver broadcasts the weights, each partition finds the
 * gradient of its share of the batch, a tree aggregation averages those, and the driver applies the
 * mean. So the update is what one machine would make from the same rows.
 */
public final class SparkTraining implements AutoCloseable {
  private final Scope scope = Scope.cpu();
  private final Training training;
  private final JavaRDD<Shard> shards;
  private final Loss loss;
  private final long seed;
  private final int updatesPerEpoch;
  private int epochs;

  SparkTraining(
      Model model,
      Dataset<Row> data,
      List<Field> inputs,
      Field target,
      Loss loss,
      Optimizer optimizer,
      int batchSize,
      long seed) {
    this.loss = loss;
    this.seed = seed;
    try {
      training = scope.train(model, loss, optimizer);
      shards = Shard.of(data, inputs, target).persist(StorageLevel.MEMORY_AND_DISK());
      long rows = job(() -> shards.map(shard -> (long) shard.rows()).fold(0L, Long::sum));
      if (rows == 0) {
        throw new ShapeException("The data has no rows to train on.");
      }
      updatesPerEpoch = Math.toIntExact((rows + batchSize - 1) / batchSize);
    } catch (RuntimeException | Error failure) {
      close();
      throw failure;
    }
  }

  /** The number of batches in an epoch. */
  public int updatesPerEpoch() {
    return updatesPerEpoch;
  }

  /** Trains on every row once, and gives the mean loss. */
  public synchronized double epoch() {
    double total = 0;
    long targets = 0;
    for (int batch = 0; batch < updatesPerEpoch; batch++) {
      Gradient gradient = gradient(new Shard.Turn(seed, epochs, batch, updatesPerEpoch));
      training.apply(gradient);
      total += gradient.loss() * gradient.targets();
      targets += gradient.targets();
    }
    epochs++;
    return targets == 0 ? 0 : total / targets;
  }

  /** A copy of the current weights. */
  public Model model() {
    return training.model();
  }

  /** Frees the cached data, and the driver's weights. Closing twice is harmless. */
  @Override
  public void close() {
    scope.close();
    if (shards != null && !shards.context().isStopped()) {
      shards.unpersist(false);
    }
  }

  private Gradient gradient(Shard.Turn turn) {
    Shipment weights = Shipment.of(training.model(), "float32", shards.context());
    Loss objective = loss; // The closure must not hold this object.
    try {
      return job(
          () ->
              shards
                  .map(shard -> shard.gradient(weights, objective, turn))
                  .treeReduce(Gradient::plus));
    } finally {
      weights.file().destroy();
    }
  }

  /** Runs a job. If bad data failed it, throws the executor's own error. */
  private static <T> T job(Supplier<T> action) {
    try {
      return action.get();
    } catch (Exception failure) {
      for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
        if (cause instanceof DflowException own) {
          throw own;
        }
      }
      throw new DflowException("A Spark job failed: " + failure.getMessage(), failure);
    }
  }
}
