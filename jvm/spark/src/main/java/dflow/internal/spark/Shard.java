package dflow.internal.spark;

import dflow.Batch;
import dflow.Gradient;
import dflow.Loss;
import dflow.Network;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** One partition's training data, packed once for all epochs. Kryo cannot cache a record. */
public final class Shard implements Serializable {
  private static final long serialVersionUID = 1L;

  /** One update of a run: batch number {@code batch} of an epoch's {@code batches}. */
  public record Turn(long seed, int epoch, int batch, int batches) implements Serializable {}

  private final HashMap<String, Batch> inputs;
  private final Batch targets;

  private Shard(Map<String, Batch> inputs, Batch targets) {
    this.inputs = new HashMap<>(inputs);
    this.targets = targets;
  }

  /** One shard for each partition. */
  public static JavaRDD<Shard> of(Dataset<Row> data, List<Field> inputs, Field target) {
    return data.javaRDD()
        .glom()
        .map(rows -> new Shard(Field.read(inputs, rows), target.read(rows)));
  }

  /** The number of rows. */
  public int rows() {
    return targets.rows();
  }

  /** The gradient of this partition's share of a batch. A task that is run again gives the same. */
  public Gradient gradient(Shipment weights, Loss loss, Turn turn) {
    long epochSeed = mix(mix(turn.seed, TaskContext.getPartitionId()), turn.epoch);
    List<Integer> order = new ArrayList<>(IntStream.range(0, rows()).boxed().toList());
    Collections.shuffle(order, new Random(epochSeed));
    // Each partition rounds its cuts differently, or small ones would all fill the same batches.
    long phase =
        (long) turn.batches * TaskContext.getPartitionId() / TaskContext.get().numPartitions();
    int first = (int) (((long) rows() * turn.batch + phase) / turn.batches);
    int end = (int) ((rows() * (turn.batch + 1L) + phase) / turn.batches);
    int[] rows = order.subList(first, end).stream().mapToInt(row -> row).toArray();
    Map<String, Batch> batch = new HashMap<>(inputs);
    batch.replaceAll((name, all) -> all.select(rows));
    try (Network network = Networks.scope(weights).compile(weights.load())) {
      return network.grad(batch, targets.select(rows), loss, mix(epochSeed, turn.batch));
    }
  }

  private static long mix(long seed, int value) {
    return new SplittableRandom(new SplittableRandom(seed).nextLong() + value).nextLong();
  }
}
