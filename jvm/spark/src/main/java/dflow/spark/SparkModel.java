package dflow.spark;

import static dflow.internal.Arguments.given;

import dflow.DflowException;
import dflow.Loss;
import dflow.Model;
import dflow.Optimizer;
import dflow.OtherModel;
import dflow.Port;
import dflow.ShapeException;
import dflow.internal.spark.Field;
import dflow.internal.spark.KeyStepper;
import dflow.internal.spark.Scorer;
import dflow.internal.spark.Shipment;
import dflow.internal.spark.Wiring;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructType;

/**
 * A model, and the columns that it reads and writes. It is immutable, and lives on the driver.
 *
 * <p>An input reads the column of its own name or, if there is none, those that it was fitted on. A
 * lone output is written to {@code prediction}, and several outputs each to its name.
 */
public final class SparkModel {
  private static final int SCORING_BATCH = 256;

  private final Model model;
  private final Map<String, String> inputs;
  private final Map<String, String> outputs;

  private SparkModel(Model model, Map<String, String> inputs, Map<String, String> outputs) {
    this.model = model;
    this.inputs = inputs;
    this.outputs = outputs;
  }

  /** A model with the default columns. */
  public static SparkModel of(Model model) {
    List<String> outputs = given("model", model).outputNames();
    return new SparkModel(
        model,
        columns(model.inputNames(), name -> name),
        columns(outputs, name -> outputs.size() == 1 ? "prediction" : name));
  }

  /** This, with an input read from another column. */
  public SparkModel input(String name, String column) {
    return new SparkModel(model, renamed("input", inputs, name, column), outputs);
  }

  /** This, with an output written to another column. */
  public SparkModel output(String name, String column) {
    return new SparkModel(model, inputs, renamed("output", outputs, name, column));
  }

  /** {@link #predict(Dataset, int)}, 256 rows at a time. */
  public Dataset<Row> predict(Dataset<Row> data) {
    return predict(data, SCORING_BATCH);
  }

  /**
   * Adds each output as a column. A row holds whole sequences, and the data may be a stream. A null
   * input gives null outputs, and any other that does not fit fails the job. An input that admits
   * missing values takes a null number or vector as NaN.
   */
  public Dataset<Row> predict(Dataset<Row> data, int batchSize) {
    Wiring wiring = wiring(data, port -> port);
    Scorer scorer = new Scorer(ship(data), wiring, positive("batchSize", batchSize));
    return data.mapPartitions(scorer, Encoders.row(wiring.schema()));
  }

  /** {@link #step(Dataset, List, String, Duration, OtherModel)} with no expiry, and no reset. */
  public Dataset<Row> step(Dataset<Row> events, String key, String time) {
    return step(events, List.of(given("key", key)), time, null, OtherModel.REFUSE);
  }

  /**
   * Steps each key's events in time order, with its state in Spark's store. A row is one event. It
   * gains each output, and a {@code status}: {@code ok}; or, with null outputs and no change of
   * state, {@code late}, {@code repeated} or {@code rejected: } and the reason.
   *
   * <p>If the time column has a watermark, events wait until that passes them, and Spark drops
   * those that come behind it. Otherwise each micro-batch is sorted and stepped at once.
   *
   * @param time a column of timestamps, or of whole numbers
   * @param expiry a longer gap between two events starts the key afresh; null for never
   * @param otherModel what to do with a checkpoint's state that another model made
   */
  public Dataset<Row> step(
      Dataset<Row> events, List<String> keys, String time, Duration expiry, OtherModel otherModel) {
    model.checkStreamable();
    Wiring wiring = wiring(events, Port::oneStep);
    return new KeyStepper(
            ship(events), wiring, events, keys, time, expiry, given("otherModel", otherModel))
        .apply(events);
  }

  /**
   * Starts to train a model that has one output. It caches the data until it is closed.
   *
   * @param batchSize the rows of one update, over all partitions together
   * @param seed fixes the order of the rows and the dropout masks
   */
  public SparkTraining train(
      Dataset<Row> data, String target, Loss loss, Optimizer optimizer, int batchSize, long seed) {
    if (outputs.size() > 1 || given("data", data).isStreaming()) {
      throw new DflowException(
          "Training on Spark takes a model with one output, and data that is not a stream.");
    }
    Field targets =
        Field.target(
            data.schema(), target, given("loss", loss).target(model, model.outputNames().get(0)));
    return new SparkTraining(
        model,
        data,
        fields(data, port -> port),
        targets,
        loss,
        optimizer,
        positive("batchSize", batchSize),
        seed);
  }

  private List<Field> fields(Dataset<Row> data, UnaryOperator<Port> form) {
    StructType schema = given("data", data).schema();
    return model.inputs().stream().map(port -> field(schema, form.apply(port))).toList();
  }

  private Field field(StructType schema, Port port) {
    String column = inputs.get(port.name());
    List<String> remembered = model.inputColumns(port.name());
    boolean holes = model.admitsMissing(port.name());
    if (!column.equals(port.name()) || List.of(schema.fieldNames()).contains(column)) {
      return Field.of(schema, column, port, holes);
    }
    if (remembered.size() > 1 && !port.sequence()) {
      return Field.of(schema, remembered, port, holes);
    }
    return Field.of(schema, remembered.size() == 1 ? remembered.get(0) : column, port, holes);
  }

  private Wiring wiring(Dataset<Row> data, UnaryOperator<Port> form) {
    return Wiring.of(
        fields(data, form),
        model.outputs().stream().map(form).toList(),
        data.schema(),
        outputs.values());
  }

  private Shipment ship(Dataset<Row> data) {
    return Shipment.of(model, data.sparkSession().sparkContext());
  }

  private static Map<String, String> columns(List<String> names, UnaryOperator<String> column) {
    Map<String, String> columns = new LinkedHashMap<>();
    names.forEach(name -> columns.put(name, column.apply(name)));
    return columns;
  }

  private static Map<String, String> renamed(
      String role, Map<String, String> columns, String name, String column) {
    Map<String, String> changed = new LinkedHashMap<>(columns);
    if (changed.replace(name, given("column", column)) == null) {
      throw new ShapeException(
          "There is no %s '%s'. The %ss are %s.", role, name, role, columns.keySet());
    }
    return changed;
  }

  private static int positive(String subject, int value) {
    if (value < 1) {
      throw new DflowException(subject + " must be at least 1, got " + value + ".");
    }
    return value;
  }
}
