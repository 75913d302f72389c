package dflow.internal.spark;

import java.io.Serializable;
import java.util.function.Predicate;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.SQLUserDefinedType;
import org.apache.spark.sql.types.UserDefinedType;
import org.json4s.JValue;

/**
 * The bytes of a field in Spark's state store, whatever type a checkpoint records for it.
 *
 * <p>A query learns its checkpoint only as it starts, when Spark asks whether each type of the
 * query's state equals the one recorded. So a blob's type is where dflow accepts the checkpoints of
 * earlier releases, and refuses another model's before any event is run.
 */
@SQLUserDefinedType(udt = Blob.Type.class)
public record Blob(byte[] bytes) {
  /** Says whether the bytes of a recorded type can be read, or throws the reason why not. */
  interface Acceptance extends Predicate<DataType>, Serializable {}

  /** The type of a blob. */
  public static final class Type extends UserDefinedType<Blob> {
    private static final long serialVersionUID = 1L;

    private final DataType recorded;
    private final Acceptance acceptance;

    /** For Spark, which makes one of its own to convert values. */
    public Type() {
      this(DataTypes.BinaryType, type -> false);
    }

    /** A new checkpoint records {@code recorded}, so the bytes must be Spark's form of that. */
    Type(DataType recorded, Acceptance acceptance) {
      this.recorded = recorded;
      this.acceptance = acceptance;
    }

    @Override
    public JValue jsonValue() {
      return recorded.jsonValue();
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Type || other instanceof DataType type && acceptance.test(type);
    }

    @Override
    public int hashCode() {
      return Type.class.hashCode();
    }

    @Override
    public DataType sqlType() {
      return DataTypes.BinaryType;
    }

    @Override
    public Class<Blob> userClass() {
      return Blob.class;
    }

    @Override
    public Object serialize(Blob blob) {
      return blob.bytes;
    }

    @Override
    public Blob deserialize(Object bytes) {
      return new Blob((byte[]) bytes);
    }
  }
}
