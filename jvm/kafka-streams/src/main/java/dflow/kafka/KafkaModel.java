package dflow.kafka;

import static dflow.internal.Arguments.given;

import dflow.DflowException;
import dflow.Event;
import dflow.Model;
import dflow.OtherModel;
import dflow.Outcome;
import dflow.internal.kafka.StepProcessor;
import dflow.internal.stream.Settings;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.kstream.ValueMapper;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;

/** A model, and the rules by which it steps a stream's records by key. It is immutable. */
public final class KafkaModel {
  private final Settings settings;

  /** In milliseconds, or null unless records wait. */
  private final Long grace;

  private KafkaModel(Settings settings, Long grace) {
    this.settings = settings;
    this.grace = grace;
  }

  /** Records are stepped as they arrive, states never expire, and another model's are refused. */
  public static KafkaModel of(Model model) {
    return new KafkaModel(Settings.of(model), null);
  }

  /**
   * This, with records waiting until their task's stream time is more than {@code period} past
   * them. So they may arrive in any order within the period, and those that come after it are late.
   */
  public KafkaModel grace(Duration period) {
    if (given("period", period).isNegative()) {
      throw new DflowException("A grace period must be 0 or more, got " + period + ".");
    }
    return new KafkaModel(settings, TimeUnit.MILLISECONDS.convert(period));
  }

  /**
   * This, with a key starting afresh after a longer gap between two of its timestamps. With a
   * {@link #grace} period, idle keys are also removed from the store.
   */
  public KafkaModel expiry(Duration gap) {
    return new KafkaModel(settings.withExpiry(gap), grace);
  }

  /** This, with the products in another precision, as in {@link dflow.Scope#open}: int8, say. */
  public KafkaModel precision(String name) {
    return new KafkaModel(settings.withPrecision(name), grace);
  }

  /** This, with another choice for the stored states that another model made. */
  public KafkaModel otherModel(OtherModel choice) {
    return new KafkaModel(settings.withOtherModel(choice), grace);
  }

  /**
   * A processor for {@code KStream.process}, whose input must be partitioned by its keys.
   *
   * @param name it brings the state stores {@code name} and {@code name-waiting}
   * @param reader gives the event of a value that is not null. It may reject the record by throwing
   *     a {@link dflow.BadEventException}.
   * @param writer gives the result for every record, stepped or not, or null to give none. The
   *     result has the record's key, timestamp and headers.
   */
  public <K, V, R> ProcessorSupplier<K, V, K, R> step(
      String name,
      Serde<K> keys,
      Serde<V> values,
      ValueMapper<V, Event> reader,
      ValueJoiner<V, Outcome, R> writer) {
    return new StepProcessor.Supplier<>(
        settings,
        grace,
        given("name", name),
        given("keys", keys),
        given("values", values),
        given("reader", reader),
        given("writer", writer));
  }
}
