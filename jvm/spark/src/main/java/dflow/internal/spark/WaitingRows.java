package dflow.internal.spark;

import dflow.DflowException;
import dflow.ShapeException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.catalyst.CatalystTypeConverters;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.Platform;
import scala.Function1;

/**
 * Stores the events that wait for a watermark, as Spark stores an array of structs. They are read
 * back by the names of their columns, so a restarted query may add, drop or reorder those.
 */
final class WaitingRows {
  /** The JSON of the schema, to be stored beside the rows. */
  final String columns;

  private final StructType schema;
  private final Set<String> needed;
  private final Function1<Object, Object> toCatalyst;
  private final UnsafeProjection packer;
  private final Map<String, Reader> readers = new HashMap<>();

  /** Stored rows must have the needed columns. */
  WaitingRows(StructType schema, Set<String> needed) {
    this.needed = needed;
    StructType bare = new StructType();
    for (StructField field : schema.fields()) {
      bare = bare.add(field.name(), field.dataType());
    }
    this.schema = bare;
    columns = bare.json();
    StructType wrapped = new StructType().add("rows", DataTypes.createArrayType(bare));
    toCatalyst = CatalystTypeConverters.createToCatalystConverter(wrapped);
    packer = UnsafeProjection.create(wrapped);
  }

  /** Checkpoints of format 1 record the rows' own type, which must then stay as it is. */
  static Blob.Type type(StructType schema) {
    String expected = schema.catalogString();
    return new Blob.Type(
        DataTypes.BinaryType,
        recorded -> {
          if (!(recorded instanceof ArrayType array
              && array.elementType() instanceof StructType rows
              && Arrays.asList(rows.fieldNames()).contains(KeyStepper.TICKS))) {
            return recorded.equals(DataTypes.BinaryType);
          }
          if (!rows.catalogString().equals(expected)) {
            throw new DflowException(
                "This checkpoint was begun by an earlier release of dflow, and is tied to the"
                    + " columns "
                    + new StructType(Arrays.copyOf(rows.fields(), rows.size() - 1)).toDDL()
                    + ". Select exactly those before the step, or start a new checkpoint.");
          }
          return true;
        });
  }

  Blob write(List<Row> rows) {
    Object wrapped = toCatalyst.apply(RowFactory.create((Object) rows.toArray()));
    UnsafeArrayData packed = packer.apply((InternalRow) wrapped).getArray(0);
    byte[] bytes = new byte[packed.getSizeInBytes()];
    packed.writeToMemory(bytes, Platform.BYTE_ARRAY_OFFSET);
    return new Blob(bytes);
  }

  /** The rows with today's columns. Null for the stored columns means the same ones. */
  List<Row> read(Blob blob, String stored) {
    UnsafeArrayData packed = new UnsafeArrayData();
    packed.pointTo(blob.bytes(), Platform.BYTE_ARRAY_OFFSET, blob.bytes().length);
    List<Row> rows = new ArrayList<>();
    Reader reader = readers.computeIfAbsent(stored == null ? columns : stored, this::reader);
    for (int at = 0; at < packed.numElements(); at++) {
      rows.add(reader.read(packed, at));
    }
    return rows;
  }

  private interface Reader {
    Row read(UnsafeArrayData rows, int position);
  }

  private Reader reader(String json) {
    StructType stored = (StructType) DataType.fromJson(json);
    Function1<Object, Object> toScala = CatalystTypeConverters.createToScalaConverter(stored);
    List<String> names = new ArrayList<>(List.of(stored.fieldNames()));
    int[] sources = new int[schema.size()];
    for (int column = 0; column < sources.length; column++) {
      StructField field = schema.fields()[column];
      sources[column] = names.indexOf(field.name());
      if (sources[column] < 0 && needed.contains(field.name())) {
        throw new ShapeException(
            "Events wait in the checkpoint with no column '%s'. The keys, the time and the inputs"
                + " must keep their names, which were among %s.",
            field.name(), List.of(stored.fieldNames()));
      }
      if (sources[column] >= 0) {
        names.set(sources[column], null); // A name may come twice.
        String was = stored.fields()[sources[column]].dataType().catalogString();
        if (!was.equals(field.dataType().catalogString())) {
          throw new ShapeException(
              "Events wait in the checkpoint with '%s' as %s, but it is now %s. Cast it back, or"
                  + " give the new column another name.",
              field.name(), was, field.dataType().catalogString());
        }
      }
    }
    return (rows, position) -> {
      Row row = (Row) toScala.apply(rows.getStruct(position, stored.size()));
      Object[] values = new Object[sources.length];
      Arrays.setAll(values, column -> sources[column] < 0 ? null : row.get(sources[column]));
      return RowFactory.create(values);
    };
  }
}
