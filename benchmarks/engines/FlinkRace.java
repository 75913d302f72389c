import dflow.Event;
import dflow.flink.FlinkModel;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/** A keyed job on Flink's mini-cluster, with its state in RocksDB and a checkpoint every second. */
final class FlinkRace {
  private FlinkRace() {}

  public static void main(String[] arguments) throws Exception {
    Race.report("Flink", contender -> run(contender, true));
    Race.report("Flink, without waiting", contender -> run(contender, false));
  }

  private static void run(Race.Contender contender, boolean waits) throws Exception {
    Configuration settings = new Configuration();
    settings.setString("state.backend.type", "rocksdb");
    settings.setString("execution.checkpointing.interval", "1 s");
    settings.setString("execution.checkpointing.incremental", "true");
    settings.setString("execution.checkpointing.dir", Race.FOLDER.toUri().toString());
    settings.setString("restart-strategy.type", "none");
    StreamExecutionEnvironment job = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
    KeyedStream<Tuple2<Long, float[]>, Long> events =
        job.fromSequence(0, Race.EVENTS - 1)
            .map(event -> Tuple2.of(event, Race.values(event)))
            .returns(Types.TUPLE(Types.LONG, Types.PRIMITIVE_ARRAY(Types.FLOAT)))
            .assignTimestampsAndWatermarks(
                WatermarkStrategy.<Tuple2<Long, float[]>>forBoundedOutOfOrderness(
                        Duration.ofSeconds(1))
                    .withTimestampAssigner((event, none) -> event.f0))
            .keyBy(event -> Race.key(event.f0));
    FlinkModel model = FlinkModel.of(Race.MODEL);
    DataStream<float[]> outputs =
        switch (contender) {
          case DFLOW ->
              (waits ? model : model.withoutWaiting())
                  .step(events, event -> Event.vector(event.f1), (event, done) -> done.output());
          case ONNX -> events.process(new ByHand(waits));
          case EMPTY -> events.map(event -> event.f1);
        };
    outputs.map(Race::tick).sinkTo(new DiscardingSink<>());
    job.execute();
  }

  private static final class ByHand
      extends KeyedProcessFunction<Long, Tuple2<Long, float[]>, float[]> {
    private static final long serialVersionUID = 1L;

    private final boolean waits;
    private transient ValueState<byte[]> state;
    private transient MapState<Long, float[]> waiting;

    ByHand(boolean waits) {
      this.waits = waits;
    }

    @Override
    public void open(OpenContext unused) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("state", byte[].class));
      waiting =
          getRuntimeContext()
              .getMapState(new MapStateDescriptor<>("waiting", Long.class, float[].class));
    }

    @Override
    public void processElement(Tuple2<Long, float[]> event, Context context, Collector<float[]> out)
        throws Exception {
      if (waits) {
        waiting.put(event.f0, event.f1);
        context.timerService().registerEventTimeTimer(event.f0);
      } else {
        step(event.f0, event.f1, out);
      }
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<float[]> out)
        throws Exception {
      step(time, waiting.get(time), out);
      waiting.remove(time);
    }

    private void step(long time, float[] values, Collector<float[]> out) throws Exception {
      state.update(OnnxCell.SHARED.step(state.value(), time, values));
      out.collect(OnnxCell.SHARED.output());
    }
  }
}
