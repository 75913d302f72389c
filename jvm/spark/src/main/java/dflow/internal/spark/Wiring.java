package dflow.internal.spark;

import dflow.Model;
import dflow.Port;
import dflow.ShapeException;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import scala.collection.mutable.ArraySeq;

/**
 * How rows become a model's inputs, and its outputs more columns.
 *
 * @param labelled the outputs whose best labels get a column
 * @param added the new columns: the outputs, their labels, and the status if that is reported
 */
public record Wiring(
    List<Field> inputs, List<Port> outputs, List<Port> labelled, boolean reports, StructType added)
    implements Serializable {

  /**
   * Checks that the data can take the new columns.
   *
   * @param columns by output
   * @param labels by output, for some of them
   * @param status the column's name, or null for none
   */
  public static Wiring of(
      List<Field> inputs,
      List<Port> outputs,
      StructType data,
      Map<String, String> columns,
      Map<String, String> labels,
      String status) {
    StructType added = new StructType();
    DataType vector = DataTypes.createArrayType(DataTypes.FloatType, false);
    for (Port port : outputs) {
      added = add(data, added, columns.get(port.name()), port, vector);
    }
    List<Port> labelled = outputs.stream().filter(port -> labels.containsKey(port.name())).toList();
    for (Port port : labelled) {
      added = add(data, added, labels.get(port.name()), port, DataTypes.StringType);
    }
    if (status != null) {
      added = add(data, added, status, null, DataTypes.StringType);
    }
    return new Wiring(inputs, outputs, labelled, status != null, added);
  }

  /** Refuses an output that has no one label for each row or step. */
  public static void requireLabels(Model model, String output) {
    if (model.labels(output).isEmpty() || model.outputShape(output).size() > 1) {
      throw new ShapeException(
          "A column of labels needs an output with labels and one axis, which '%s' is not. End the"
              + " blueprint with labels([...]).",
          output);
    }
  }

  private static StructType add(
      StructType data, StructType added, String name, Port port, DataType item) {
    for (StructType schema : List.of(data, added)) {
      if (Arrays.stream(schema.fieldNames()).anyMatch(name::equalsIgnoreCase)) {
        throw new ShapeException(
            "The result needs a column '%s', and there already is one. Rename it.", name);
      }
    }
    boolean steps = port != null && port.sequence();
    return added.add(name, steps ? DataTypes.createArrayType(item, false) : item);
  }

  /** A schema with the new columns at its end. */
  public StructType after(StructType data) {
    StructType result = data;
    for (StructField field : added.fields()) {
      result = result.add(field);
    }
    return result;
  }

  /** One row's values for the new columns. */
  Object[] values(Function<Port, Object> output, Function<Port, Object> label, String status) {
    Object[] values = new Object[added.size()];
    int column = 0;
    for (Port port : outputs) {
      values[column++] = output.apply(port);
    }
    for (Port port : labelled) {
      values[column++] = label.apply(port);
    }
    if (reports) {
      values[column] = status;
    }
    return values;
  }

  /** The first columns of a row, and then more. */
  static Row extended(Row row, int kept, Object[] more) {
    Object[] values = new Object[kept + more.length];
    Arrays.setAll(values, at -> at < kept ? row.get(at) : asInRows(more[at - kept]));
    return RowFactory.create(values);
  }

  /** Spark may hand a row straight to the next function, which expects a Seq for each array. */
  private static Object asInRows(Object value) {
    if (value instanceof Object[] items) {
      return ArraySeq.make(Arrays.stream(items).map(Wiring::asInRows).toArray());
    }
    return value instanceof float[] ? ArraySeq.make(value) : value;
  }
}
