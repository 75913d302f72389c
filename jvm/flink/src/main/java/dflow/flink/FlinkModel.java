package dflow.flink;

import static dflow.internal.Arguments.given;

import dflow.DflowException;
import dflow.Event;
import dflow.Model;
import dflow.OtherModel;
import dflow.Outcome;
import dflow.internal.flink.StepOperator;
import dflow.internal.stream.Settings;
import java.time.Duration;
import org.apache.flink.api.common.functions.JoinFunction;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeutils.CompositeType;
import org.apache.flink.api.java.typeutils.GenericTypeInfo;
import org.apache.flink.api.java.typeutils.MissingTypeInfo;
import org.apache.flink.api.java.typeutils.TypeExtractor;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A model, and the rules by which it steps a keyed stream. It is immutable. */
public final class FlinkModel {
  private final Settings settings;
  private final boolean waits;

  private FlinkModel(Settings settings, boolean waits) {
    this.settings = settings;
    this.waits = waits;
  }

  /** Events wait for the watermark, states never expire, and another model's are refused. */
  public static FlinkModel of(Model model) {
    return new FlinkModel(Settings.of(model), true);
  }

  /**
   * This, with a key starting afresh after a longer gap between two of its timestamps. If events
   * wait for the watermark, idle keys are also removed from the store.
   */
  public FlinkModel expiry(Duration gap) {
    return new FlinkModel(settings.withExpiry(gap), waits);
  }

  /** This, with the products in another precision, as in {@link dflow.Scope#open}: int8, say. */
  public FlinkModel precision(String name) {
    return new FlinkModel(settings.withPrecision(name), waits);
  }

  /** This, with another choice for the states in a checkpoint that another model made. */
  public FlinkModel otherModel(OtherModel choice) {
    return new FlinkModel(settings.withOtherModel(choice), waits);
  }

  /** This, stepping events as they arrive. One that is earlier than its key's last is then late. */
  public FlinkModel withoutWaiting() {
    return new FlinkModel(settings, false);
  }

  /**
   * Steps each key's events in the order of their timestamps, with its state in Flink's keyed
   * store. Give the result a {@code uid}, so that savepoints outlive changes to the job.
   *
   * @param reader gives a record's event. It may reject the record by throwing a {@link
   *     dflow.BadEventException}.
   * @param writer gives the result for every record, stepped or not, or null to give none. The
   *     result has the record's timestamp.
   */
  public <T, K, R> SingleOutputStreamOperator<R> step(
      KeyedStream<T, K> records, MapFunction<T, Event> reader, JoinFunction<T, Outcome, R> writer) {
    StreamExecutionEnvironment job = given("records", records).getExecutionEnvironment();
    TypeInformation<R> type =
        TypeExtractor.getJoinReturnTypes(
            given("writer", writer),
            records.getType(),
            new GenericTypeInfo<>(Outcome.class),
            "FlinkModel.step",
            true);
    StepOperator<K, T, R> operator =
        new StepOperator<>(
            settings,
            waits,
            records.getType(),
            job.clean(given("reader", reader)),
            job.clean(writer));
    refuseOwnTypes(records.getType());
    refuseOwnTypes(type);
    return records.transform("dflow step", type, operator);
  }

  /** Flink would give these to Kryo, which has been seen to lose records that hold a float[]. */
  private static void refuseOwnTypes(TypeInformation<?> type) {
    if (type instanceof MissingTypeInfo) {
      return;
    }
    if (type.getTypeClass() == Event.class || type.getTypeClass() == Outcome.class) {
      throw new DflowException(
          "A record cannot hold an "
              + type.getTypeClass().getSimpleName()
              + ", for which Flink has no serializer. Keep its float[] and its strings instead.");
    }
    for (int at = 0; type instanceof CompositeType<?> whole && at < whole.getArity(); at++) {
      refuseOwnTypes(whole.getTypeAt(at));
    }
  }
}
