package dflow.internal.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.lit;
import static org.apache.spark.sql.functions.nanvl;
import static org.apache.spark.sql.functions.transform;

import org.apache.spark.sql.Column;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DoubleType;
import org.apache.spark.sql.types.FloatType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Expressions of columns. */
final class Columns {
  private Columns() {}

  /** The column with exactly this name, whatever characters it has. */
  static Column named(String name) {
    return col(quoted(name));
  }

  static String quoted(String name) {
    return "`" + name.replace("`", "``") + "`";
  }

  /** A key with one zero and one NaN. The state store compares keys by their bytes. */
  static Column normalized(Column key, DataType type) {
    if (!type.existsRecursively(part -> part instanceof FloatType || part instanceof DoubleType)) {
      return key;
    }
    if (type instanceof ArrayType array) {
      return transform(key, (Column item) -> normalized(item, array.elementType()));
    }
    if (type instanceof StructType struct) {
      Column result = key;
      for (StructField field : struct.fields()) {
        Column part = normalized(key.getField(field.name()), field.dataType());
        result = result.withField(quoted(field.name()), part);
      }
      return result;
    }
    if (type instanceof FloatType) {
      return nanvl(key.plus(lit(0f)), lit(Float.NaN));
    }
    return type instanceof DoubleType ? nanvl(key.plus(lit(0d)), lit(Double.NaN)) : key;
  }
}
