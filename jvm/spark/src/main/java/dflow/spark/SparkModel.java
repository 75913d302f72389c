package dflow.spark;

import static dflow.internal.Arguments.given;

import dflow.DflowException;
import dflow.Loss;
import dflow.Model;
import dflow.Optimizer;
import dflow.OtherModel;
import dflow.Port;
import dflow.ShapeException;
import dflow.internal.backend.Precision;
import dflow.internal.spark.Field;
import dflow.internal.spark.KeyStepper;
import dflow.internal.spark.Scoring;
import dflow.internal.spark.Shipment;
import dflow.internal.spark.Wiring;
import dflow.internal.stream.Insides;
import java.io.Serializable;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.apache.spark.ml.util.Identifiable;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructType;

/**
 * A model, and the columns that it reads and writes. It is immutable, and lives on the driver.
 *
 * <p>An input reads the column of its own name or, if there is none, those that it was fitted on. A
 * lone output is written to {@code prediction}, and several outputs each to its name.
 */
public final class SparkModel implements Serializable {
  private static final long serialVersionUID = 1L;

  final Model model;
  final Map<String, String> inputs;
  final Map<String, String> outputs;
  final Map<String, String> labels;

  /** Null unless one was chosen. */
  final String status;

  final String precision;

  SparkModel(
      Model model,
      Map<String, String> inputs,
      Map<String, String> outputs,
      Map<String, String> labels,
      String status,
      String precision) {
    this.precision = precision;
    this.model = model;
    this.inputs = inputs;
    this.outputs = outputs;
    this.labels = labels;
    this.status = status;
  }

  /** A model with the default columns. */
  public static SparkModel of(Model model) {
    List<String> outputs = given("model", model).outputNames();
    return new SparkModel(
        model,
        columns(model.inputNames(), name -> name),
        columns(outputs, name -> outputs.size() == 1 ? "prediction" : name),
        Map.of(),
        null,
        "float32");
  }

  /** This, with an input read from another column. */
  public SparkModel input(String name, String column) {
    return new SparkModel(
        model, renamed("input", inputs, name, column), outputs, labels, status, precision);
  }

  /** This, with an output written to another column. */
  public SparkModel output(String name, String column) {
    return new SparkModel(
        model, inputs, renamed("output", outputs, name, column), labels, status, precision);
  }

  /** This, with the name of an output's best label written to a further column. */
  public SparkModel label(String output, String column) {
    Wiring.requireLabels(model, output);
    Map<String, String> more = new LinkedHashMap<>(labels);
    more.put(output, given("column", column));
    return new SparkModel(model, inputs, outputs, more, status, precision);
  }

  /**
   * This, with each row's status written to this column. {@code predict} then reports a bad row
   * there, and does not fail the job.
   */
  public SparkModel status(String column) {
    return new SparkModel(model, inputs, outputs, labels, given("column", column), precision);
  }

  /** This, with the products in another precision, as in {@link dflow.Scope#open}: int8, say. */
  public SparkModel precision(String name) {
    return new SparkModel(model, inputs, outputs, labels, status, Precision.named(name).toString());
  }

  /**
   * Adds each output as a column. A row holds whole sequences, and the data may be a stream. A null
   * input gives null outputs. Any other that does not fit fails the job, unless there is a {@link
   * #status} column. An input that admits missing values takes a null number or vector as NaN.
   */
  public Dataset<Row> predict(Dataset<Row> data) {
    Wiring wiring = wiring(data, port -> port, status);
    return Scoring.byRow(ship(data), wiring, data);
  }

  /**
   * {@link #predict(Dataset)}, so many rows at a time. That is faster for short rows and large
   * models, but Spark cannot then push a later filter or choice of columns down to the source.
   */
  public Dataset<Row> predict(Dataset<Row> data, int batchSize) {
    Wiring wiring = wiring(data, port -> port, status);
    return Scoring.byBatch(ship(data), wiring, data, positive("batchSize", batchSize));
  }

  /** {@link #predict(Dataset)} as a stage of a Spark ML pipeline. */
  public DflowTransformer transformer() {
    return new DflowTransformer(Identifiable.randomUID("dflow"), this);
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
   * those that come behind it. The result keeps the watermark. Otherwise each micro-batch is sorted
   * and stepped at once.
   *
   * @param time a column of timestamps, or of whole numbers
   * @param expiry a longer gap between two events starts the key afresh; null for never
   * @param otherModel what to do with a checkpoint's state that another model made
   */
  public Dataset<Row> step(
      Dataset<Row> events, List<String> keys, String time, Duration expiry, OtherModel otherModel) {
    model.checkStreamable();
    Wiring wiring = wiring(events, Port::oneStep, status == null ? "status" : status);
    return KeyStepper.apply(
        ship(events),
        Insides.layout(model),
        wiring,
        events,
        keys,
        time,
        expiry,
        given("otherModel", otherModel));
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
    if (!precision.equals("float32")) {
      throw new DflowException("Training on Spark is in float32, got " + precision + ".");
    }
    Field targets =
        Field.target(
            data.schema(), target, given("loss", loss).target(model, model.outputNames().get(0)));
    return new SparkTraining(
        model,
        data,
        fields(data.schema(), port -> port),
        targets,
        loss,
        optimizer,
        positive("batchSize", batchSize),
        seed);
  }

  private List<Field> fields(StructType schema, UnaryOperator<Port> form) {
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

  private Wiring wiring(Dataset<Row> data, UnaryOperator<Port> form, String statusColumn) {
    return wiring(given("data", data).schema(), form, statusColumn);
  }

  Wiring wiring(StructType schema, UnaryOperator<Port> form, String statusColumn) {
    List<Port> ports = model.outputs().stream().map(form).toList();
    return Wiring.of(fields(schema, form), ports, schema, outputs, labels, statusColumn);
  }

  private Shipment ship(Dataset<Row> data) {
    return Shipment.of(model, precision, data.sparkSession().sparkContext());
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
