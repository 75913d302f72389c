package dflow.internal.spark;

import dflow.OtherModel;
import dflow.ShapeException;
import dflow.internal.stream.StateBytes;
import dflow.internal.stream.StateLayout;
import java.util.Base64;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * The first field of a key's stored row: a struct, or in format 1 the state's bytes alone.
 *
 * @param state its byte form, or null before the first step
 * @param columns the schema of the events that wait, or null
 */
record StoredState(byte[] state, String columns) {
  /** The metadata that holds a state of no rows, from the model that began the checkpoint. */
  private static final String MODEL = "dflow.model";

  /** The metadata that holds the names of the key's columns. */
  private static final String KEYS = "dflow.keys";

  static Blob.Type type(StateLayout layout, OtherModel otherModel, List<String> keys) {
    byte[] own = StateBytes.encode(new StateBytes.Content(layout, 0, new float[0]));
    Metadata origin =
        new MetadataBuilder()
            .putString(MODEL, Base64.getEncoder().encodeToString(own))
            .putStringArray(KEYS, keys.toArray(String[]::new))
            .build();
    StructType struct =
        new StructType()
            .add("state", DataTypes.BinaryType, true, origin)
            .add("columns", DataTypes.StringType);
    return new Blob.Type(struct, new Check(own, otherModel, List.copyOf(keys)));
  }

  private record Check(byte[] own, OtherModel otherModel, List<String> keys)
      implements Blob.Acceptance {
    @Override
    public boolean test(DataType recorded) {
      if (!(recorded instanceof StructType struct
          && struct.size() == 2
          && struct.fields()[0].metadata().contains(MODEL))) {
        return recorded.equals(DataTypes.BinaryType);
      }
      Metadata origin = struct.fields()[0].metadata();
      byte[] first = Base64.getDecoder().decode(origin.getString(MODEL));
      StateLayout layout = StateBytes.decode(own, 0).layout();
      layout.continues(StateBytes.decode(first, 0).layout(), otherModel, "checkpoint");
      List<String> were = List.of(origin.getStringArray(KEYS));
      if (keys.stream()
          .anyMatch(key -> were.contains(key) && were.indexOf(key) != keys.indexOf(key))) {
        throw new ShapeException(
            "This checkpoint's key is %s, got %s. Name its columns in the same order.", were, keys);
      }
      return true;
    }
  }

  static StoredState read(Blob blob) {
    // A struct begins with its bits for nulls, and a state with the letter D.
    if (blob == null || blob.bytes()[0] == 'D') {
      return new StoredState(blob == null ? null : blob.bytes(), null);
    }
    UnsafeRow row = new UnsafeRow(2);
    row.pointTo(blob.bytes(), blob.bytes().length);
    return new StoredState(row.getBinary(0), row.isNullAt(1) ? null : row.getString(1));
  }

  Blob write() {
    UnsafeRowWriter writer = new UnsafeRowWriter(2, state == null ? 0 : state.length + 7 & ~7);
    writer.resetRowWriter();
    if (state == null) {
      writer.setNullAt(0);
    } else {
      writer.write(0, state);
    }
    if (columns == null) {
      writer.setNullAt(1);
    } else {
      writer.write(1, UTF8String.fromString(columns));
    }
    return new Blob(writer.getRow().getBytes());
  }
}
