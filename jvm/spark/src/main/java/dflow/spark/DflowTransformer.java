package dflow.spark;

import dflow.Model;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.util.HashMap;
import java.util.List;
import org.apache.spark.ml.Transformer;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.DefaultParamsWriter;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.ml.util.MLWritable;
import org.apache.spark.ml.util.MLWriter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.StructType;

/**
 * {@link SparkModel#predict} as a stage of a Spark ML pipeline, which saves with its model. Make
 * one with {@link SparkModel#transformer}.
 */
public final class DflowTransformer extends Transformer implements MLWritable {
  private static final long serialVersionUID = 1L;

  /** The one row of the Parquet folder {@code data}. Saved pipelines outlive releases. */
  private static final String SAVED =
      "uid string, model binary, inputs map<string, string>, outputs map<string, string>,"
          + " labels map<string, string>, status string, precision string";

  private final String uid;
  private final SparkModel wired;

  DflowTransformer(String uid, SparkModel wired) {
    this.uid = uid;
    this.wired = wired;
  }

  /** The model that this runs. */
  public Model model() {
    return wired.model;
  }

  @Override
  public String uid() {
    return uid;
  }

  @Override
  public Dataset<Row> transform(Dataset<?> data) {
    return wired.predict(data.toDF());
  }

  @Override
  public StructType transformSchema(StructType schema) {
    return wired.wiring(schema, port -> port, wired.status).after(schema);
  }

  @Override
  public DflowTransformer copy(ParamMap extra) {
    return new DflowTransformer(uid, wired);
  }

  @Override
  public MLWriter write() {
    return new MLWriter() {
      @Override
      public void saveImpl(String path) {
        DefaultParamsWriter.saveMetadata(DflowTransformer.this, path, sparkSession());
        ByteArrayOutputStream file = new ByteArrayOutputStream();
        wired.model.save(file);
        Row row =
            RowFactory.create(
                uid,
                file.toByteArray(),
                wired.inputs,
                wired.outputs,
                wired.labels,
                wired.status,
                wired.precision);
        sparkSession()
            .createDataFrame(List.of(row), StructType.fromDDL(SAVED))
            .write()
            .parquet(path + "/data");
      }
    };
  }

  /** The reader of what {@link #write} saved. */
  public static MLReader<DflowTransformer> read() {
    return new MLReader<>() {
      @Override
      public DflowTransformer load(String path) {
        Row row = sparkSession().read().parquet(path + "/data").first();
        SparkModel wired =
            new SparkModel(
                Model.load(new ByteArrayInputStream((byte[]) row.get(1))),
                new HashMap<>(row.getJavaMap(2)),
                new HashMap<>(row.getJavaMap(3)),
                new HashMap<>(row.getJavaMap(4)),
                row.getString(5),
                row.getString(6));
        return new DflowTransformer(row.getString(0), wired);
      }
    };
  }

  /** Reads one that was saved. */
  public static DflowTransformer load(String path) {
    return read().load(path);
  }
}
