package dflow.internal.spark;

import dflow.Model;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.Serializable;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;

/** A model on its way to the executors. Its file's bytes suit any of Spark's serializers. */
public record Shipment(String digest, String precision, Broadcast<byte[]> file)
    implements Serializable {
  /** Broadcasts a model. */
  public static Shipment of(Model model, String precision, SparkContext context) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    model.save(bytes);
    return new Shipment(
        model.digest(),
        precision,
        JavaSparkContext.fromSparkContext(context).broadcast(bytes.toByteArray()));
  }

  Model load() {
    return Model.load(new ByteArrayInputStream(file.value()));
  }
}
