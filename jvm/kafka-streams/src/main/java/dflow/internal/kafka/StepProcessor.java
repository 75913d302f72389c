package dflow.internal.kafka;

import dflow.BadEventException;
import dflow.Event;
import dflow.OtherModel;
import dflow.Outcome;
import dflow.Scope;
import dflow.internal.stream.Lane;
import dflow.internal.stream.Outcomes;
import dflow.internal.stream.Sequencer;
import dflow.internal.stream.Settings;
import dflow.internal.stream.Timing;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.kstream.ValueMapper;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/**
 * Steps the records of one task. Kafka Streams may commit after any record, so between two of them
 * everything is in the stores. Only records that stop waiting together can share a batch.
 */
public final class StepProcessor<K, V, R> implements Processor<K, V, K, R> {
  /** The most records in a batch. */
  private static final int BATCH = 256;

  private static final String WAITING = "-waiting";

  /** Makes the processors, and brings their stores. */
  public record Supplier<K, V, R>(
      Settings settings,
      Long grace,
      String name,
      Serde<K> keys,
      Serde<V> values,
      ValueMapper<V, Event> reader,
      ValueJoiner<V, Outcome, R> writer)
      implements ProcessorSupplier<K, V, K, R> {
    @Override
    public Processor<K, V, K, R> get() {
      return new StepProcessor<>(this);
    }

    @Override
    public Set<StoreBuilder<?>> stores() {
      // The second is there with no grace period too, so that taking that away loses no record.
      return Set.of(store(name).withCachingEnabled(), store(name + WAITING));
    }

    private static StoreBuilder<?> store(String name) {
      return Stores.keyValueStoreBuilder(
          Stores.persistentKeyValueStore(name), Serdes.Bytes(), Serdes.ByteArray());
    }
  }

  private final Supplier<K, V, R> given;
  private final Settings settings;
  private ProcessorContext<K, R> context;
  private String topic;
  private Scope scope;
  private Sequencer sequencer;
  private KeyValueStore<Bytes, byte[]> progress;
  private WaitingRoom<K, V> waiting;

  private StepProcessor(Supplier<K, V, R> given) {
    this.given = given;
    settings = given.settings;
  }

  @Override
  public void init(ProcessorContext<K, R> context) {
    this.context = context;
    topic = context.applicationId() + "-" + given.name + "-changelog";
    progress = context.getStateStore(given.name);
    waiting =
        new WaitingRoom<>(
            context.getStateStore(given.name + WAITING),
            settings.timing(),
            topic,
            given.keys,
            given.values);
    scope = settings.openScope();
    try {
      sequencer = settings.sequencer(scope);
      if (settings.otherModel() != OtherModel.RESET) {
        forEachKey(stored -> sequencer.resume(stored.value)); // It refuses another model's now.
      }
    } catch (RuntimeException | Error failure) {
      scope.close();
      throw failure;
    }
  }

  @Override
  public void process(Record<K, V> record) {
    if (record.key() == null) {
      forward(record, Outcomes.UNPLACED);
    } else if (given.grace == null) {
      release(Long.MAX_VALUE);
      step(record);
    } else {
      hold(record);
    }
  }

  private void hold(Record<K, V> record) {
    try {
      read(record); // If that fails, let it fail now, when Kafka Streams blames the right record.
    } catch (BadEventException rejected) {
      // It gets its outcome in its turn.
    }
    long before = watermark();
    if (!waiting.observe(record.timestamp())) {
      forward(record, Outcomes.FROM_THE_FUTURE);
    } else if (record.timestamp() <= watermark()) {
      forward(record, Outcomes.LATE);
    } else {
      waiting.add(record);
      release(watermark());
      long expiry = settings.timing().expiry();
      if (expiry != Timing.NEVER && before / expiry != watermark() / expiry) {
        removeExpired();
      }
    }
  }

  /** No record at or before this time is waited for. */
  private long watermark() {
    return Math.max(0, waiting.streamTime()) - given.grace - 1;
  }

  /** A writer that fails on one record does not cost the others their results. */
  private void release(long watermark) {
    List<RuntimeException> failures = new ArrayList<>(0);
    boolean more = true;
    while (more && failures.isEmpty()) {
      more = waiting.release(watermark, BATCH, records -> step(records, failures));
    }
    if (!failures.isEmpty()) {
      throw failures.get(0);
    }
  }

  private void step(Record<K, V> record) {
    Bytes key = key(record);
    Lane<Record<K, V>> lane = sequencer.resume(progress.get(key));
    lane.events.add(new Lane.Entry<>(record.timestamp(), record));
    sequencer.run(List.of(lane), this::read);
    save(key, lane);
    forward(record, lane.events.get(0).outcome);
  }

  private void step(List<Record<K, V>> records, List<RuntimeException> failures) {
    Map<Bytes, Lane<Record<K, V>>> lanes = new HashMap<>();
    List<Lane.Entry<Record<K, V>>> entries = new ArrayList<>(records.size());
    for (Record<K, V> record : records) {
      Lane.Entry<Record<K, V>> entry = new Lane.Entry<>(record.timestamp(), record);
      entries.add(entry);
      lanes
          .computeIfAbsent(key(record), key -> sequencer.resume(progress.get(key)))
          .events
          .add(entry);
    }
    sequencer.run(lanes.values(), this::read);
    lanes.forEach(this::save);
    for (Lane.Entry<Record<K, V>> entry : entries) {
      try {
        forward(entry.value, entry.outcome);
      } catch (RuntimeException failure) {
        failures.add(failure);
      }
    }
  }

  private Bytes key(Record<K, V> record) {
    return Bytes.wrap(given.keys.serializer().serialize(topic, record.key()));
  }

  private Event read(Record<K, V> record) {
    return record.value() == null ? null : given.reader.apply(record.value());
  }

  private void save(Bytes key, Lane<?> lane) {
    if (lane.changed()) {
      progress.put(key, sequencer.progress(lane));
    }
  }

  private void forward(Record<K, V> record, Outcome outcome) {
    R result = given.writer.apply(record.value(), outcome);
    if (result != null) {
      context.forward(record.withValue(result));
    }
  }

  private void removeExpired() {
    List<Bytes> expired = new ArrayList<>();
    forEachKey(
        stored -> {
          if (settings.timing().expired(Sequencer.last(stored.value), watermark())) {
            expired.add(stored.key);
          }
        });
    expired.forEach(key -> progress.put(key, null));
  }

  private void forEachKey(Consumer<KeyValue<Bytes, byte[]>> action) {
    try (KeyValueIterator<Bytes, byte[]> all = progress.all()) {
      all.forEachRemaining(action);
    }
  }

  @Override
  public void close() {
    if (scope != null) {
      scope.close();
    }
  }
}
