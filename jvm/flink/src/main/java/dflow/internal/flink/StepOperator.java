package dflow.internal.flink;

import dflow.DflowException;
import dflow.Event;
import dflow.OtherModel;
import dflow.OtherModelException;
import dflow.Outcome;
import dflow.Scope;
import dflow.internal.stream.Lane;
import dflow.internal.stream.Outcomes;
import dflow.internal.stream.Sequencer;
import dflow.internal.stream.Settings;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.common.functions.DefaultOpenContext;
import org.apache.flink.api.common.functions.Function;
import org.apache.flink.api.common.functions.JoinFunction;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.RichFunction;
import org.apache.flink.api.common.functions.util.FunctionUtils;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.InternalTimer;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.operators.Triggerable;
import org.apache.flink.streaming.api.operators.sorted.state.BatchExecutionKeyedStateBackend;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Gathers records on the heap, and steps many keys at once. Before each checkpoint it empties the
 * heap, by stepping the records or by moving those that wait to the keyed store.
 */
public final class StepOperator<K, T, R> extends AbstractStreamOperator<R>
    implements OneInputStreamOperator<T, R>, Triggerable<K, VoidNamespace> {
  private static final long serialVersionUID = 1L;

  /** The most keys in a batch, and the most records that are gathered if none waits. */
  private static final int BATCH = 256;

  /** How long a record that does not wait for the watermark may wait for others. */
  private static final long LINGER_MILLIS = 2;

  /** The most records that wait for the watermark on the heap. */
  private static final int HELD = 32_768;

  private record Arrival<K, T>(K key, Lane.Entry<T> entry) {}

  private final Settings settings;
  private final boolean askedToWait;
  private final TypeInformation<T> type;
  private final MapFunction<T, Event> reader;
  private final JoinFunction<T, Outcome, R> writer;

  private transient Scope scope;
  private transient Sequencer sequencer;
  private transient KeyedStore<T> store;

  /** Null unless Flink reuses its records. */
  private transient TypeSerializer<T> copier;

  /** In batch mode Flink sorts the records, and keeps the state of only one key at a time. */
  private transient boolean sorted;

  private transient boolean waits;
  private transient boolean lingering;
  private transient long watermark;
  private transient List<Arrival<K, T>> arrivals;

  /** The arrivals that are about to be stepped, by key. */
  private transient Map<K, List<Lane.Entry<T>>> ready;

  /** The keys whose timers have fired. */
  private transient Set<K> due;

  /** An operator for records of a type. */
  public StepOperator(
      Settings settings,
      boolean askedToWait,
      TypeInformation<T> type,
      MapFunction<T, Event> reader,
      JoinFunction<T, Outcome, R> writer) {
    this.settings = settings;
    this.askedToWait = askedToWait;
    this.type = type;
    this.reader = reader;
    this.writer = writer;
  }

  @Override
  public void open() throws Exception {
    for (Function function : List.of(reader, writer)) {
      FunctionUtils.setFunctionRuntimeContext(function, getRuntimeContext());
      FunctionUtils.openFunction(function, DefaultOpenContext.INSTANCE);
    }
    sorted = getKeyedStateBackend() instanceof BatchExecutionKeyedStateBackend;
    waits = askedToWait && !sorted;
    watermark = Long.MIN_VALUE;
    arrivals = new ArrayList<>();
    ready = new LinkedHashMap<>();
    due = new LinkedHashSet<>();
    if (getExecutionConfig().isObjectReuseEnabled()) {
      copier = getRuntimeContext().createSerializer(type);
    }
    scope = settings.openScope();
    sequencer = settings.sequencer(scope);
    store =
        new KeyedStore<>(
            sequencer,
            settings.timing(),
            getRuntimeContext(),
            getInternalTimerService(KeyedStore.TIMERS, VoidNamespaceSerializer.INSTANCE, this),
            type);
    try {
      if (!sorted && settings.otherModel() != OtherModel.RESET) {
        store.check(getKeyedStateBackend());
      }
    } catch (OtherModelException error) {
      throw new SuppressRestartsException(error);
    }
  }

  @Override
  public void processElement(StreamRecord<T> record) throws Exception {
    if (!record.hasTimestamp() || record.getTimestamp() == Long.MIN_VALUE) {
      throw new SuppressRestartsException(
          new DflowException(
              "A model steps records in the order of their timestamps, but this one has none. Give"
                  + " the stream a WatermarkStrategy with a timestamp assigner."));
    }
    T value = copier == null ? record.getValue() : copier.copy(record.getValue());
    Lane.Entry<T> entry = new Lane.Entry<>(record.getTimestamp(), value);
    if (waits && entry.time <= watermark) {
      entry.outcome = Outcomes.LATE;
      emit(entry);
      return;
    }
    K key = this.<K>getKeyedStateBackend().getCurrentKey();
    if (copier != null) {
      key = this.<K>getKeyedStateBackend().getKeySerializer().copy(key);
    }
    arrivals.add(new Arrival<>(key, entry));
    if (sorted || arrivals.size() >= (waits ? HELD : BATCH)) {
      emptyHeap();
    } else if (!waits && !lingering) {
      lingering = true;
      getProcessingTimeService()
          .registerTimer(
              getProcessingTimeService().getCurrentProcessingTime() + LINGER_MILLIS,
              time -> {
                lingering = false;
                emptyHeap();
              });
    }
  }

  @Override
  public void processWatermark(Watermark mark) throws Exception {
    watermark = Math.max(watermark, mark.getTimestamp());
    if (!sorted) {
      takeUpTo(waits ? watermark : Long.MAX_VALUE);
      getTimeServiceManager().orElseThrow().advanceWatermark(mark);
      stepDue();
      stepReady();
    }
    super.processWatermark(mark);
  }

  @Override
  public void onEventTime(InternalTimer<K, VoidNamespace> timer) throws Exception {
    due.add(timer.getKey());
    if (due.size() == BATCH) {
      stepDue();
    }
  }

  @Override
  public void onProcessingTime(InternalTimer<K, VoidNamespace> timer) {
    // The keyed timers are all in event time.
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) throws Exception {
    emptyHeap();
  }

  @Override
  public void finish() throws Exception {
    emptyHeap();
  }

  @Override
  public void close() throws Exception {
    try (Scope closing = scope) {
      scope = null;
      if (closing != null) {
        FunctionUtils.closeFunction(reader);
        FunctionUtils.closeFunction(writer);
      }
    } finally {
      super.close();
    }
  }

  private void emptyHeap() throws Exception {
    if (waits) {
      for (Arrival<K, T> arrival : arrivals) {
        setCurrentKey(arrival.key);
        store.hold(arrival.entry);
      }
      arrivals.clear();
    } else {
      takeUpTo(Long.MAX_VALUE);
      stepReady();
    }
  }

  private void takeUpTo(long time) {
    for (Arrival<K, T> arrival : arrivals) {
      if (arrival.entry.time <= time) {
        ready.computeIfAbsent(arrival.key, key -> new ArrayList<>(2)).add(arrival.entry);
      }
    }
    arrivals.removeIf(arrival -> arrival.entry.time <= time);
  }

  private void stepDue() throws Exception {
    step(List.copyOf(due), true);
    due.clear();
  }

  private void stepReady() throws Exception {
    List<K> keys = List.copyOf(ready.keySet());
    for (int start = 0; start < keys.size(); start += BATCH) {
      step(keys.subList(start, Math.min(keys.size(), start + BATCH)), false);
    }
  }

  private void step(List<K> keys, boolean stored) throws Exception {
    List<Lane<T>> lanes = new ArrayList<>(keys.size());
    for (K key : keys) {
      setCurrentKey(key);
      Lane<T> lane = store.load();
      if (stored) {
        store.release(watermark, lane);
      }
      lane.events.addAll(ready.getOrDefault(key, List.of()));
      ready.remove(key);
      if (waits || stored) {
        lane.sort();
      }
      lanes.add(lane);
    }
    sequencer.run(lanes, this::read);
    for (int at = 0; at < lanes.size(); at++) {
      setCurrentKey(keys.get(at));
      if (waits) {
        store.save(lanes.get(at), watermark);
      } else {
        store.save(lanes.get(at));
      }
      for (Lane.Entry<T> entry : lanes.get(at).events) {
        emit(entry);
      }
    }
  }

  private Event read(T record) {
    try {
      if (reader instanceof RichFunction) {
        setKeyContextElement1(new StreamRecord<>(record)); // It may have keyed state of its own.
      }
      return reader.map(record);
    } catch (RuntimeException error) {
      throw error;
    } catch (Exception error) {
      throw new DflowException("The reader failed: " + error, error);
    }
  }

  private void emit(Lane.Entry<T> entry) throws Exception {
    R result = writer.join(entry.value, entry.outcome);
    if (result != null) {
      output.collect(new StreamRecord<>(result, entry.time));
    }
  }
}
