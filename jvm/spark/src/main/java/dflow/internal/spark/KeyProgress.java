package dflow.internal.spark;

import dflow.Batch;
import dflow.KeyedStreams;
import dflow.Network;
import dflow.OtherModel;
import dflow.ShapeException;
import dflow.State;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Row;

/** One key's stream during one micro-batch, and the rule for late, repeated and bad events. */
final class KeyProgress {
  private static final String KEY = "";

  private final Network network;
  private final Wiring wiring;
  private final EventTime time;
  private KeyedStreams stream;
  private Long last;

  /** Goes on from a row of {@link KeyStepper}'s store, or from the start for null. */
  KeyProgress(Network network, Wiring wiring, EventTime time, Row stored, OtherModel otherModel) {
    this.network = network;
    this.wiring = wiring;
    this.time = time;
    stream = network.keyedStreams(1);
    if (stored != null && !stored.isNullAt(0)) {
      State state = State.fromBytes((byte[]) stored.get(0));
      boolean own = state.digest().equals(network.model().digest());
      if (!own && otherModel == OtherModel.REFUSE) {
        throw new ShapeException(
            "This checkpoint belongs to another model: its digest is %.12s, and this model's is"
                + " %.12s. Load the model that made it, or pass other_model=\"reset\", in Java"
                + " OtherModel.RESET.",
            state.digest(), network.model().digest());
      }
      stream.put(KEY, own ? state : network.model().initialState());
      last = stored.getLong(1);
    }
  }

  /** The event's row of the result. */
  Row step(Row event, long ticks) {
    if (last != null && ticks <= last) {
      return wiring.extend(event, null, 0, ticks < last ? "late" : "repeated");
    }
    // A rejected event must leave even an expired state as it was.
    KeyedStreams next =
        last != null && time.expired(last, ticks) ? network.keyedStreams(1) : stream;
    try {
      Map<String, Batch> outputs =
          next.step(List.of(KEY), Field.read(wiring.inputs(), List.of(event)));
      stream = next;
      last = ticks;
      return wiring.extend(event, wiring.cells(outputs), 0, "ok");
    } catch (ShapeException error) {
      return wiring.extend(event, null, 0, "rejected: " + error.getMessage());
    }
  }

  /** The ticks of the last event that was stepped, or null. */
  Long last() {
    return last;
  }

  /** The state's byte form, or null before the first step. */
  byte[] bytes() {
    return stream.state(KEY).map(State::toBytes).orElse(null);
  }
}
