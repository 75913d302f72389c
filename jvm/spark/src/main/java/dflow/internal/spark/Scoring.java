package dflow.internal.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.lit;
import static org.apache.spark.sql.functions.sequence;
import static org.apache.spark.sql.functions.struct;
import static org.apache.spark.sql.functions.udf;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** The two queries that add a wiring's columns. Both keep the data's metadata and watermark. */
public final class Scoring {
  private Scoring() {}

  /** As a function of columns, past which Spark can push filters and prune the others. */
  public static Dataset<Row> byRow(Shipment model, Wiring wiring, Dataset<Row> data) {
    List<Field> fields = new ArrayList<>();
    List<Column> read = new ArrayList<>();
    for (Field field : wiring.inputs()) {
      fields.add(field.movedTo(read.size()));
      field.positions().forEach(at -> read.add(Columns.named(data.schema().fieldNames()[at])));
    }
    // Spark 4.0 moves a filter on the result below a join, to rows that the join would drop, unless
    // it has a part that may throw. It counts only a sequence with a step as such.
    read.add(sequence(lit(0), lit(0), read.get(0).isNull().cast("int")));
    Column scores =
        udf(new OfRow(new Scorer(model, wiring, fields)), wiring.added())
            .withName("dflow_predict")
            .apply(struct(read.toArray(Column[]::new)));
    String both = "_dflow_" + UUID.randomUUID().toString().replace("-", "");
    return data.select(col("*"), scores.as(both)).select(col("*"), col(both + ".*")).drop(both);
  }

  /** As a function of partitions, which can fill a batch, but which Spark cannot see into. */
  public static Dataset<Row> byBatch(Shipment model, Wiring wiring, Dataset<Row> data, int size) {
    StructType schema = wiring.after(data.schema());
    Scorer scorer = new Scorer(model, wiring, wiring.inputs());
    String[] places =
        IntStream.range(0, schema.size()).mapToObj(at -> "_" + at).toArray(String[]::new);
    Column[] marked = new Column[schema.size()];
    for (int at = 0; at < marked.length; at++) {
      StructField field = schema.fields()[at];
      marked[at] = col(places[at]).as(field.name(), field.metadata());
    }
    return data.mapPartitions(new OfPartition(scorer, size), Encoders.row(schema))
        .toDF(places)
        .select(marked);
  }

  private record OfRow(Scorer scorer) implements UDF1<Row, Row> {
    @Override
    public Row call(Row row) {
      return RowFactory.create(scorer.score(List.of(row)).get(0));
    }
  }

  private record OfPartition(Scorer scorer, int size) implements MapPartitionsFunction<Row, Row> {
    @Override
    public Iterator<Row> call(Iterator<Row> rows) {
      return new Iterator<>() {
        private final List<Row> batch = new ArrayList<>();
        private List<Object[]> values;
        private int next;

        @Override
        public boolean hasNext() {
          return next < batch.size() || rows.hasNext();
        }

        @Override
        public Row next() {
          if (next == batch.size()) {
            for (batch.clear(); batch.size() < size && rows.hasNext(); ) {
              batch.add(rows.next());
            }
            values = scorer.score(batch);
            next = 0;
          }
          Row row = batch.get(next);
          return Wiring.extended(row, row.size(), values.get(next++));
        }
      };
    }
  }
}
