package dflow.internal.kafka;

import static java.nio.charset.StandardCharsets.UTF_8;

import dflow.internal.stream.Timing;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.Consumer;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * The records of one task that wait for its stream time, in the order of time and then of arrival.
 * The latest always waits, so the store also tells the stream time after a restart.
 * docs/file-format.md has the layout, which must not change.
 */
final class WaitingRoom<K, V> {
  private static final long NONE = -1;

  private final KeyValueStore<Bytes, byte[]> store;
  private final Timing timing;
  private final String topic;
  private final Serde<K> keys;
  private final Serde<V> values;
  private long streamTime = NONE;
  private long earliest = Long.MAX_VALUE;
  private long arrivals;

  WaitingRoom(
      KeyValueStore<Bytes, byte[]> store,
      Timing timing,
      String topic,
      Serde<K> keys,
      Serde<V> values) {
    this.store = store;
    this.timing = timing;
    this.topic = topic;
    this.keys = keys;
    this.values = values;
    try (KeyValueIterator<Bytes, byte[]> all = store.all()) {
      while (all.hasNext()) {
        ByteBuffer place = ByteBuffer.wrap(all.next().key.get());
        long time = place.getLong();
        earliest = Math.min(earliest, time);
        arrivals = Math.max(arrivals, place.getLong() + 1);
        observe(time);
      }
    }
  }

  /** The latest plausible timestamp so far, or -1. */
  long streamTime() {
    return streamTime;
  }

  /** Moves the stream time, and says false for a time that would take it far into the future. */
  boolean observe(long time) {
    if (streamTime != NONE && timing.leaps(streamTime, time)) {
      return false;
    }
    streamTime = timing.leaps(time, streamTime) ? time : Math.max(streamTime, time);
    return true;
  }

  void add(Record<K, V> record) {
    List<byte[]> parts = new ArrayList<>();
    Collections.addAll(
        parts,
        keys.serializer().serialize(topic, record.key()),
        values.serializer().serialize(topic, record.value()));
    for (Header header : record.headers()) {
      Collections.addAll(parts, header.key().getBytes(UTF_8), header.value());
    }
    int size = parts.stream().mapToInt(part -> 4 + (part == null ? 0 : part.length)).sum();
    ByteBuffer packed = ByteBuffer.allocate(size);
    for (byte[] part : parts) {
      packed.putInt(part == null ? -1 : part.length).put(part == null ? new byte[0] : part);
    }
    store.put(place(record.timestamp(), arrivals++), packed.array());
    earliest = Math.min(earliest, record.timestamp());
  }

  /**
   * Offers the first records, up to a time and a number, and forgets them unless the taker fails.
   * It says whether there were any.
   */
  boolean release(long watermark, int most, Consumer<List<Record<K, V>>> taker) {
    if (earliest > watermark || earliest == Long.MAX_VALUE) {
      return false;
    }
    List<Bytes> places = new ArrayList<>();
    List<Record<K, V>> records = new ArrayList<>();
    long next = Long.MAX_VALUE;
    // Starting at the earliest skips the marks that deleted records leave in RocksDB.
    try (KeyValueIterator<Bytes, byte[]> rest = store.range(place(earliest, 0), null)) {
      while (rest.hasNext()) {
        KeyValue<Bytes, byte[]> stored = rest.next();
        long time = ByteBuffer.wrap(stored.key.get()).getLong();
        if (time > watermark || records.size() == most) {
          next = time;
          break;
        }
        places.add(stored.key);
        records.add(unpack(time, ByteBuffer.wrap(stored.value)));
      }
    }
    taker.accept(records);
    places.forEach(place -> store.put(place, null));
    earliest = next;
    return true;
  }

  private Record<K, V> unpack(long time, ByteBuffer packed) {
    K key = keys.deserializer().deserialize(topic, part(packed));
    V value = values.deserializer().deserialize(topic, part(packed));
    Headers headers = new RecordHeaders();
    while (packed.hasRemaining()) {
      headers.add(new String(part(packed), UTF_8), part(packed));
    }
    return new Record<>(key, value, time, headers);
  }

  private static byte[] part(ByteBuffer packed) {
    int length = packed.getInt();
    if (length < 0) {
      return null;
    }
    byte[] part = new byte[length];
    packed.get(part);
    return part;
  }

  /** Kafka's timestamps are never negative, so these sort as their numbers do. */
  private static Bytes place(long time, long arrival) {
    return Bytes.wrap(ByteBuffer.allocate(2 * Long.BYTES).putLong(time).putLong(arrival).array());
  }
}
