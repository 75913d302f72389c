package dflow.internal.spark;

import dflow.Batch;
import dflow.Network;
import dflow.Port;
import dflow.ShapeException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Row;

/**
 * Gives rows of whole sequences the values of their new columns.
 *
 * @param fields where the inputs lie in those rows
 */
record Scorer(Shipment model, Wiring wiring, List<Field> fields) implements Serializable {
  /** The new values of each row. */
  List<Object[]> score(List<Row> rows) {
    List<Row> complete = new ArrayList<>(rows.size());
    for (Row row : rows) {
      if (absent(row) == null) {
        complete.add(row);
      }
    }
    Iterator<Object[]> scored = scoreComplete(complete).iterator();
    List<Object[]> values = new ArrayList<>(rows.size());
    for (Row row : rows) {
      Field absent = absent(row);
      values.add(
          absent == null ? scored.next() : rejected("Column '" + absent.column() + "' is null."));
    }
    return values;
  }

  private Field absent(Row row) {
    for (Field field : fields) {
      if (field.isAbsent(row)) {
        return field;
      }
    }
    return null;
  }

  private List<Object[]> scoreComplete(List<Row> rows) {
    try {
      return rows.isEmpty() ? List.of() : Networks.with(model, network -> run(network, rows));
    } catch (ShapeException error) {
      if (!wiring.reports()) {
        throw error;
      }
      return rows.size() == 1
          ? List.<Object[]>of(rejected(error.getMessage()))
          : rows.stream().map(row -> scoreComplete(List.of(row)).get(0)).toList();
    }
  }

  private List<Object[]> run(Network network, List<Row> rows) {
    Map<String, Batch> inputs = Field.read(fields, rows);
    Map<String, Batch> outputs = network.predict(inputs);
    Map<String, Object[]> numbers = new HashMap<>();
    for (Port port : wiring.outputs()) {
      Batch batch = outputs.get(port.name());
      numbers.put(port.name(), port.sequence() ? batch.toSequences() : batch.toVectors());
    }
    Map<String, Object[]> labels = new HashMap<>();
    Map<String, Batch> best = wiring.labelled().isEmpty() ? null : network.classify(inputs);
    for (Port port : wiring.labelled()) {
      Batch batch = best.get(port.name());
      labels.put(port.name(), port.sequence() ? batch.toTokens() : batch.toCategories());
    }
    List<Object[]> values = new ArrayList<>(rows.size());
    while (values.size() < rows.size()) {
      int row = values.size();
      values.add(
          wiring.values(
              port -> numbers.get(port.name())[row], port -> labels.get(port.name())[row], "ok"));
    }
    return values;
  }

  private Object[] rejected(String reason) {
    return wiring.values(port -> null, port -> null, "rejected: " + reason);
  }
}
