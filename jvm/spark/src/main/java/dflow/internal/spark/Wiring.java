package dflow.internal.spark;

import dflow.Batch;
import dflow.Port;
import dflow.ShapeException;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Collection;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/**
 * How rows become a model's inputs, and its outputs more columns.
 *
 * @param kept the number of the data's own columns
 * @param schema those, and then the outputs
 */
public record Wiring(List<Field> inputs, List<Port> outputs, int kept, StructType schema)
    implements Serializable {

  /** The wiring that adds a column of each name, one for each output. */
  public static Wiring of(
      List<Field> inputs, List<Port> outputs, StructType data, Collection<String> names) {
    StructType schema = data;
    Iterator<String> name = names.iterator();
    for (Port output : outputs) {
      DataType vector = DataTypes.createArrayType(DataTypes.FloatType, false);
      schema =
          add(
              schema,
              name.next(),
              output.sequence() ? DataTypes.createArrayType(vector, false) : vector);
    }
    return new Wiring(inputs, outputs, data.size(), schema);
  }

  /** The schema with one more column, unless the name is taken. */
  static StructType add(StructType schema, String name, DataType type) {
    if (Arrays.stream(schema.fieldNames()).anyMatch(name::equalsIgnoreCase)) {
      throw new ShapeException(
          "The result needs a column '%s', and there already is one. Rename it.", name);
    }
    return schema.add(name, type);
  }

  /** The outputs' cells, as {@code [output][row]}. */
  Object[][] cells(Map<String, Batch> results) {
    return outputs.stream()
        .map(
            port ->
                port.sequence()
                    ? results.get(port.name()).toSequences()
                    : results.get(port.name()).toVectors())
        .toArray(Object[][]::new);
  }

  /** A row's own columns, then one row of the cells or else nulls, and then any more values. */
  Row extend(Row row, Object[][] cells, int position, Object... more) {
    Object[] values = new Object[schema.size() + more.length];
    for (int column = 0; column < kept; column++) {
      values[column] = row.get(column);
    }
    for (int output = 0; cells != null && output < cells.length; output++) {
      values[kept + output] = cells[output][position];
    }
    System.arraycopy(more, 0, values, schema.size(), more.length);
    return RowFactory.create(values);
  }
}
