package dflow.internal.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.struct;
import static org.apache.spark.sql.functions.udf;

import dflow.Batch;
import dflow.Network;
import dflow.Port;
import dflow.ShapeException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.api.java.UDF1;

/**
 * Scores a row. As a function of columns it leaves the others as they are, with their metadata and
 * watermark, and Spark can push filters past it and prune columns.
 *
 * @param fields where the inputs lie in the function's argument
 */
public record Scorer(Shipment model, Wiring wiring, List<Field> fields) implements UDF1<Row, Row> {
  /** The data with the wiring's new columns. */
  public static Dataset<Row> apply(Shipment model, Wiring wiring, Dataset<Row> data) {
    List<Field> fields = new ArrayList<>();
    List<Column> read = new ArrayList<>();
    for (Field field : wiring.inputs()) {
      fields.add(field.movedTo(read.size()));
      field.positions().forEach(at -> read.add(Columns.named(data.schema().fieldNames()[at])));
    }
    Column scores =
        udf(new Scorer(model, wiring, fields), wiring.added())
            .withName("dflow_predict")
            .apply(struct(read.toArray(Column[]::new)));
    String both = "_dflow_" + UUID.randomUUID().toString().replace("-", "");
    return data.select(col("*"), scores.as(both)).select(col("*"), col(both + ".*")).drop(both);
  }

  @Override
  public Row call(Row row) {
    for (Field field : fields) {
      if (field.isAbsent(row)) {
        return rejected("Column '" + field.column() + "' is null.");
      }
    }
    try {
      return Networks.with(model, network -> score(network, Field.read(fields, List.of(row))));
    } catch (ShapeException error) {
      if (!wiring.reports()) {
        throw error;
      }
      return rejected(error.getMessage());
    }
  }

  private Row score(Network network, Map<String, Batch> inputs) {
    Map<String, Batch> outputs = network.predict(inputs);
    Map<String, Batch> labels = wiring.labelled().isEmpty() ? null : network.classify(inputs);
    return RowFactory.create(
        wiring.fill(
            new Object[wiring.added().size()],
            port -> numbers(port, outputs.get(port.name())),
            port -> words(port, labels.get(port.name())),
            "ok"));
  }

  private static Object numbers(Port port, Batch batch) {
    return port.sequence() ? batch.toSequences()[0] : batch.toFlat();
  }

  private static Object words(Port port, Batch batch) {
    return port.sequence() ? batch.toTokens()[0] : batch.toCategories()[0];
  }

  private Row rejected(String reason) {
    Object[] values = new Object[wiring.added().size()];
    return RowFactory.create(
        wiring.fill(values, port -> null, port -> null, "rejected: " + reason));
  }
}
