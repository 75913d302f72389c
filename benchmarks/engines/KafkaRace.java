import dflow.Event;
import dflow.kafka.KafkaModel;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.test.KafkaClusterTestKit;
import org.apache.kafka.common.test.TestKitNodes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** An application from one topic to another, on a broker in the same process. */
final class KafkaRace {
  private static final Serde<Long> KEYS = Serdes.Long();
  private static final Serde<float[]> FLOATS =
      Serdes.serdeFrom(KafkaRace::toBytes, KafkaRace::toFloats);

  private KafkaRace() {}

  public static void main(String[] arguments) throws Exception {
    TestKitNodes nodes =
        new TestKitNodes.Builder()
            .setCombined(true)
            .setNumBrokerNodes(1)
            .setNumControllerNodes(1)
            .build();
    KafkaClusterTestKit broker =
        new KafkaClusterTestKit.Builder(nodes)
            .setConfigProp("offsets.topic.replication.factor", "1")
            .setConfigProp("offsets.topic.num.partitions", "1")
            .setConfigProp("group.initial.rebalance.delay.ms", "0")
            .build();
    try {
      broker.format();
      broker.startup();
      broker.waitForReadyBrokers();
      fill(Map.of("bootstrap.servers", broker.bootstrapServers()));
      Race.report("Kafka Streams", contender -> run(contender, broker.bootstrapServers()));
    } finally {
      broker.close();
    }
  }

  private static void fill(Map<String, Object> client) throws Exception {
    try (Admin admin = Admin.create(client);
        var producer = new KafkaProducer<>(client, KEYS.serializer(), FLOATS.serializer())) {
      admin
          .createTopics(
              List.of(new NewTopic("in", 1, (short) 1), new NewTopic("out", 1, (short) 1)))
          .all()
          .get();
      long now = System.currentTimeMillis() - Race.EVENTS;
      for (long event = 0; event < Race.EVENTS; event++) {
        producer.send(
            new ProducerRecord<>("in", 0, now + event, Race.key(event), Race.values(event)));
      }
    }
  }

  private static void run(Race.Contender contender, String servers) throws InterruptedException {
    StreamsBuilder builder = new StreamsBuilder();
    KStream<Long, float[]> events = builder.stream("in", Consumed.with(KEYS, FLOATS));
    builder.addStateStore(
        Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("own"), KEYS, Serdes.ByteArray())
            .withCachingEnabled());
    KStream<Long, float[]> outputs =
        switch (contender) {
          case DFLOW ->
              events.process(
                  KafkaModel.of(Race.MODEL)
                      .step("states", KEYS, FLOATS, Event::vector, (x, done) -> done.output()));
          case ONNX -> events.process(ByHand::new, "own");
          case EMPTY -> events.mapValues(x -> new float[Race.HIDDEN]);
        };
    outputs.peek((key, y) -> Race.tick(y)).to("out", Produced.with(KEYS, FLOATS));
    Properties settings = new Properties();
    settings.put("bootstrap.servers", servers);
    settings.put("application.id", UUID.randomUUID().toString());
    settings.put("state.dir", Race.FOLDER.resolve("kafka").toString());
    settings.put("statestore.cache.max.bytes", 64 << 20); // Every key's state fits.
    settings.put("commit.interval.ms", 1000);
    try (KafkaStreams application = new KafkaStreams(builder.build(), settings)) {
      application.start();
      while (!Race.finished() && !application.state().hasStartedOrFinishedShuttingDown()) {
        Thread.sleep(50);
      }
    }
  }

  private static final class ByHand extends ContextualProcessor<Long, float[], Long, float[]> {
    private KeyValueStore<Long, byte[]> states;

    @Override
    public void init(ProcessorContext<Long, float[]> context) {
      super.init(context);
      states = context.getStateStore("own");
    }

    @Override
    public void process(Record<Long, float[]> event) {
      byte[] stored = states.get(event.key());
      states.put(event.key(), OnnxCell.SHARED.step(stored, event.timestamp(), event.value()));
      context().forward(event.withValue(OnnxCell.SHARED.output()));
    }
  }

  private static byte[] toBytes(String topic, float[] values) {
    ByteBuffer bytes = ByteBuffer.allocate(values.length * Float.BYTES);
    bytes.asFloatBuffer().put(values);
    return bytes.array();
  }

  private static float[] toFloats(String topic, byte[] bytes) {
    float[] values = new float[bytes.length / Float.BYTES];
    ByteBuffer.wrap(bytes).asFloatBuffer().get(values);
    return values;
  }
}
