package dflow.internal.flink;

import dflow.internal.stream.Lane;
import dflow.internal.stream.Sequencer;
import dflow.internal.stream.Timing;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.KeyedStateBackend;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.operators.InternalTimerService;

/**
 * What Flink keeps for the current key: its progress, the records that wait, and a timer for each
 * of those and for the expiry. Savepoints outlive releases, so the names and types must not change.
 */
final class KeyedStore<T> {
  static final String TIMERS = "dflow-timers";

  private final ValueStateDescriptor<byte[]> descriptor =
      new ValueStateDescriptor<>(
          "dflow-progress", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO);

  private final Sequencer sequencer;
  private final Timing timing;
  private final InternalTimerService<VoidNamespace> timers;
  private final ValueState<byte[]> progress;
  private final ListState<Tuple2<Long, T>> waiting;

  KeyedStore(
      Sequencer sequencer,
      Timing timing,
      RuntimeContext context,
      InternalTimerService<VoidNamespace> timers,
      TypeInformation<T> type) {
    this.sequencer = sequencer;
    this.timing = timing;
    this.timers = timers;
    progress = context.getState(descriptor);
    TypeInformation<Tuple2<Long, T>> timed = Types.TUPLE(Types.LONG, type);
    waiting = context.getListState(new ListStateDescriptor<>("dflow-waiting", timed));
  }

  /** Reads every key's state, so that one which must be refused is refused now. */
  void check(KeyedStateBackend<?> backend) throws Exception {
    backend.applyToAllKeys(
        VoidNamespace.INSTANCE,
        VoidNamespaceSerializer.INSTANCE,
        descriptor,
        (key, state) -> sequencer.resume(state.value()));
  }

  Lane<T> load() throws Exception {
    return sequencer.resume(progress.value());
  }

  /** Keeps a record until the watermark reaches it. */
  void hold(Lane.Entry<T> entry) throws Exception {
    waiting.add(Tuple2.of(entry.time, entry.value));
    timers.registerEventTimeTimer(VoidNamespace.INSTANCE, entry.time);
  }

  /** Moves the records that the watermark has reached to a lane. */
  void release(long watermark, Lane<T> lane) throws Exception {
    List<Tuple2<Long, T>> rest = new ArrayList<>();
    for (Tuple2<Long, T> record : waiting.get()) {
      if (record.f0 <= watermark) {
        lane.events.add(new Lane.Entry<>(record.f0, record.f1));
      } else {
        rest.add(record);
      }
    }
    waiting.update(rest);
  }

  /** Stores a lane's progress, for ever. */
  void save(Lane<T> lane) throws Exception {
    if (lane.changed()) {
      progress.update(sequencer.progress(lane));
    }
  }

  /** Stores a lane's progress until the watermark has passed its expiry. */
  void save(Lane<T> lane, long watermark) throws Exception {
    if (lane.last() != null && timing.expired(lane.last(), watermark)) {
      progress.clear();
      return;
    }
    save(lane);
    if (lane.last() != null && timing.expiry() != Timing.NEVER) {
      // Rounding up makes most timers of a busy key the same one.
      long due = (Math.floorDiv(lane.last(), timing.expiry()) + 2) * timing.expiry();
      if (due > watermark) {
        timers.registerEventTimeTimer(VoidNamespace.INSTANCE, due);
      }
    }
  }
}
