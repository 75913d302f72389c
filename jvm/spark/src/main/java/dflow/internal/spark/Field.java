package dflow.internal.spark;

import dflow.BadEventException;
import dflow.Batch;
import dflow.Event;
import dflow.Port;
import dflow.Port.Items;
import dflow.ShapeException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.VectorUDT;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import scala.collection.Seq;
import scala.jdk.javaapi.CollectionConverters;

/**
 * A column that holds the data of a port. Any numeric type serves, as does a Spark ML vector, and a
 * number for width 1.
 *
 * @param positions that of the column, or those of several that each hold one number of a vector
 * @param holes whether numbers may be null or NaN, as in targets and inputs that admit that
 */
public record Field(String column, List<Integer> positions, Port port, boolean holes)
    implements Serializable {
  /** The column, if its type suits the port. */
  public static Field of(StructType schema, String column, Port port, boolean holes) {
    int position = find(schema, column);
    DataType type = schema.fields()[position].dataType();
    DataType item = itemType(type, port);
    boolean suits =
        switch (port.items()) {
          case STRINGS -> item instanceof StringType;
          case IDS -> item instanceof NumericType;
          case NUMBERS ->
              item instanceof ArrayType array
                  ? array.elementType() instanceof NumericType
                  : item instanceof VectorUDT || item instanceof NumericType && port.width() == 1;
        };
    if (!suits) {
      String expected =
          switch (port.items()) {
            case STRINGS -> "string";
            case IDS -> "int";
            case NUMBERS -> "array<float>";
          };
      throw new ShapeException(
          "'%s' expects a column like %s, but '%s' is %s. Build arrays with array() or"
              + " collect_list().",
          port.name(),
          port.sequence() ? "array<" + expected + ">" : expected,
          column,
          type.simpleString());
    }
    return new Field(column, List.of(position), port, holes);
  }

  /** A vector from a column for each of its numbers. */
  public static Field of(StructType schema, List<String> columns, Port port, boolean holes) {
    List<Integer> positions = new ArrayList<>();
    for (String column : columns) {
      int position = find(schema, column);
      DataType type = schema.fields()[position].dataType();
      if (!(type instanceof NumericType)) {
        throw new ShapeException(
            "'%s' was fitted on the columns %s, so it expects a number in '%s', which is %s.",
            port.name(), columns, column, type.simpleString());
      }
      positions.add(position);
    }
    return new Field(String.join(", ", columns), positions, port, holes);
  }

  /** The column of an output's targets, which may hold label names in place of ids. */
  public static Field target(StructType schema, String column, Port port) {
    DataType item = itemType(schema.fields()[find(schema, column)].dataType(), port);
    boolean named = port.items() == Items.IDS && item instanceof StringType;
    Port held = named ? new Port(port.name(), port.sequence(), Items.STRINGS, port.width()) : port;
    return of(schema, column, held, port.items() == Items.NUMBERS);
  }

  /** The position of the one column with exactly this name. */
  static int find(StructType schema, String column) {
    List<String> names = Arrays.asList(schema.fieldNames());
    if (Collections.frequency(names, column) != 1) {
      throw new ShapeException(
          "Expected one column named '%s', but the columns are %s.", column, names);
    }
    return names.indexOf(column);
  }

  /** Each field's batch, by the name of its port. */
  static Map<String, Batch> read(List<Field> fields, List<Row> rows) {
    Map<String, Batch> batches = new HashMap<>();
    fields.forEach(field -> batches.put(field.port.name(), field.read(rows)));
    return batches;
  }

  /** A row as one step of a stream. */
  static Event event(List<Field> fields, Row row) {
    if (fields.size() == 1) {
      return fields.get(0).event(row);
    }
    Map<String, Event> parts = new HashMap<>();
    fields.forEach(field -> parts.put(field.port.name(), field.event(row)));
    return Event.of(parts);
  }

  private Event event(Row row) {
    Object item = holes ? cell(row) : present(cell(row));
    return switch (port.items()) {
      case STRINGS -> Event.category((String) item);
      case IDS -> Event.category(id(item));
      case NUMBERS -> Event.vector(vector(item));
    };
  }

  /** This, in rows that hold its columns one after another from {@code start} on. */
  Field movedTo(int start) {
    return new Field(
        column, IntStream.range(start, start + positions.size()).boxed().toList(), port, holes);
  }

  /** Whether a row has nothing to read. A null vector that may have holes is all holes. */
  boolean isAbsent(Row row) {
    return (port.sequence() || !holes) && positions.stream().anyMatch(row::isNullAt);
  }

  private Object cell(Row row) {
    return positions.size() == 1
        ? row.get(positions.get(0))
        : positions.stream().map(row::get).toList();
  }

  Batch read(List<Row> rows) {
    List<Object> items = new ArrayList<>();
    int[] lengths = new int[rows.size()];
    for (int row = 0; row < lengths.length; row++) {
      Object cell = cell(rows.get(row));
      List<?> steps = port.sequence() ? elements(present(cell)) : Collections.singletonList(cell);
      steps.forEach(step -> items.add(holes ? step : present(step)));
      lengths[row] = steps.size();
    }
    Batch batch =
        switch (port.items()) {
          case STRINGS -> Batch.categories(items.toArray(String[]::new));
          case IDS -> Batch.categories(items.stream().mapToInt(this::id).toArray());
          case NUMBERS -> Batch.vectors(items.stream().map(this::vector).toArray(float[][]::new));
        };
    return port.sequence() ? batch.group(lengths) : batch;
  }

  private int id(Object item) {
    Number number = (Number) item;
    if (number.intValue() != number.doubleValue()) {
      throw new BadEventException("Column '%s' expects whole ids, got %s.", column, number);
    }
    return number.intValue();
  }

  private float[] vector(Object item) {
    List<?> numbers = numbers(item);
    checkWidth(numbers.size());
    float[] vector = new float[numbers.size()];
    int index = 0;
    for (Object number : numbers) {
      float value = holes && number == null ? Float.NaN : ((Number) present(number)).floatValue();
      if (holes ? Float.isInfinite(value) : !Float.isFinite(value)) {
        throw new BadEventException(
            "Column '%s' expects finite float32 numbers, got %s.", column, number);
      }
      vector[index++] = value;
    }
    return vector;
  }

  private List<?> numbers(Object item) {
    if (item instanceof Vector vector) {
      checkWidth(vector.size()); // A sparse one may be huge.
      return Arrays.stream(vector.toArray()).boxed().toList();
    }
    if (item == null) {
      return Collections.nCopies(port.width(), null);
    }
    return item instanceof Number ? List.of(item) : elements(item);
  }

  private void checkWidth(int width) {
    if (width != port.width()) {
      throw new BadEventException(
          "Column '%s' expects width %d, got %d.", column, port.width(), width);
    }
  }

  private Object present(Object value) {
    if (value == null) {
      throw new BadEventException("Column '%s' holds a null. Fill or filter those first.", column);
    }
    return value;
  }

  private static List<?> elements(Object array) {
    return array instanceof List<?> list ? list : CollectionConverters.asJava((Seq<?>) array);
  }

  /** The type of one step, or null if the column has no steps where it should. */
  private static DataType itemType(DataType type, Port port) {
    return !port.sequence() ? type : type instanceof ArrayType array ? array.elementType() : null;
  }
}
