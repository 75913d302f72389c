package dflow.internal.spark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Row;

/** Scores a partition, holding one batch of it at a time. */
public record Scorer(Shipment model, Wiring wiring, int batchSize)
    implements MapPartitionsFunction<Row, Row> {

  @Override
  public Iterator<Row> call(Iterator<Row> rows) {
    return new Iterator<>() {
      private Iterator<Row> scored = Collections.emptyIterator();

      @Override
      public boolean hasNext() {
        return scored.hasNext() || rows.hasNext();
      }

      @Override
      public Row next() {
        if (!scored.hasNext()) {
          scored = scoreBatch(rows).iterator();
        }
        return scored.next();
      }
    };
  }

  private List<Row> scoreBatch(Iterator<Row> rows) {
    List<Row> batch = new ArrayList<>();
    while (batch.size() < batchSize && rows.hasNext()) {
      batch.add(rows.next());
    }
    List<Row> complete = batch.stream().filter(this::isComplete).toList();
    Object[][] cells =
        wiring.cells(
            Networks.with(
                model, network -> network.predict(Field.read(wiring.inputs(), complete))));
    List<Row> scored = new ArrayList<>();
    int position = 0;
    for (Row row : batch) {
      scored.add(
          isComplete(row) ? wiring.extend(row, cells, position++) : wiring.extend(row, null, 0));
    }
    return scored;
  }

  private boolean isComplete(Row row) {
    return wiring.inputs().stream().noneMatch(field -> field.isAbsent(row));
  }
}
