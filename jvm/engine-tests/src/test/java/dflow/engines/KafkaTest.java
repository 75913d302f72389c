package dflow.engines;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.Event;
import dflow.Model;
import dflow.OtherModel;
import dflow.OtherModelException;
import dflow.kafka.KafkaModel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.test.KafkaClusterTestKit;
import org.apache.kafka.common.test.TestKitNodes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.TestInputTopic;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.errors.LogAndContinueProcessingExceptionHandler;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.test.TestRecord;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Applications on a broker in KRaft mode, and the rules of time on Kafka's test driver. */
@Timeout(180)
class KafkaTest {
  private static final Serde<String> TEXT = Serdes.String();
  private static final KafkaModel MODEL = KafkaModel.of(Sensors.MODEL);
  private static final KafkaModel WAITING = MODEL.grace(Duration.ofMillis(3 * Sensors.PERIOD));
  private static final int PARTITIONS = 3;
  private static KafkaClusterTestKit broker;

  @TempDir Path folder;

  @BeforeAll
  static void startBroker() throws Exception {
    TestKitNodes nodes =
        new TestKitNodes.Builder()
            .setCombined(true)
            .setNumBrokerNodes(1)
            .setNumControllerNodes(1)
            .build();
    KafkaClusterTestKit.Builder builder = new KafkaClusterTestKit.Builder(nodes);
    for (String one :
        List.of(
            "offsets.topic.replication.factor",
            "offsets.topic.num.partitions",
            "transaction.state.log.replication.factor",
            "transaction.state.log.num.partitions",
            "transaction.state.log.min.isr",
            "group.initial.rebalance.delay.ms",
            "group.min.session.timeout.ms")) {
      builder.setConfigProp(one, "1");
    }
    builder.setConfigProp("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500");
    builder.setConfigProp("log.retention.ms", "-1"); // The readings are dated 1970.
    broker = builder.build();
    broker.format();
    broker.startup();
    broker.waitForReadyBrokers();
  }

  @AfterAll
  static void stopBroker() throws Exception {
    broker.close();
  }

  /** The process that is killed. It dies by itself, in the middle of a transaction. */
  static final class Victim {
    public static void main(String[] arguments) {
      String name = arguments[1];
      StreamsBuilder builder = new StreamsBuilder();
      stream(builder, name, name.equals("waiting") ? WAITING : MODEL)
          .peek(
              (key, answer) -> {
                if (Sensors.answered(answer).id() >= Integer.parseInt(arguments[3])) {
                  Runtime.getRuntime().halt(9);
                }
              });
      start(
          new KafkaStreams(
              builder.build(), settings(arguments[0], name, Path.of(arguments[2]), 1)));
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"waiting", "at-once"})
  void aKilledApplicationGoesOnWithMoreThreadsAndNoLocalState(String name) throws Exception {
    Sensors sensors = Sensors.many(150, name.equals("waiting"));
    List<String> readings = sensors.json();
    createTopics(name);
    send(name, readings.subList(0, 1100));
    Process victim =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-Ddflow.fixtures=" + System.getProperty("dflow.fixtures"),
                "-cp",
                System.getProperty("java.class.path"),
                Victim.class.getName(),
                broker.bootstrapServers(),
                name,
                folder.resolve("victim").toString(),
                "1200")
            .redirectErrorStream(true)
            .redirectOutput(folder.resolve("log").toFile())
            .start();
    try {
      receive(name, 400); // These are committed.
      send(name, readings.subList(1100, readings.size()));
      for (int partition = 0; partition < PARTITIONS; partition++) {
        flush(name, partition);
      }
      assertEquals(9, victim.waitFor(), Files.readString(folder.resolve("log")));
    } finally {
      victim.destroyForcibly();
    }
    try (KafkaStreams again = application(name, name.equals("waiting") ? WAITING : MODEL, 2)) {
      start(again);
      Sensors.assertAnswers(readings.size(), receive(name, readings.size()));
    }
  }

  @Test
  void anotherModelsStatesAreRefusedAtOnceOrAdopted() throws Exception {
    Model other = Sensors.retrained();
    List<String> readings = new Sensors().ok(0, 0, 1).secondStep(other, true, 2).json();
    createTopics("swap");
    send("swap", readings.subList(0, 1));
    try (KafkaStreams first = application("swap", MODEL, 1)) {
      first.start();
      receive("swap", 1);
    }
    try (KafkaStreams refused = application("swap", KafkaModel.of(other), 1)) {
      CompletableFuture<Throwable> failure = new CompletableFuture<>();
      refused.setUncaughtExceptionHandler(
          error -> {
            failure.complete(error);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
          });
      refused.start();
      assertTrue(failure.get().getCause() instanceof OtherModelException);
    }
    send("swap", readings.subList(1, 2));
    KafkaModel adopting = KafkaModel.of(other).otherModel(OtherModel.ADOPT);
    try (KafkaStreams second = application("swap", adopting, 1)) {
      second.start();
      Sensors.assertAnswers(2, receive("swap", 2));
    }
  }

  @Test
  void aGracePeriodOrdersReadingsAndLetsIdleKeysGo() {
    Sensors sensors = new Sensors().ok(0, 1, 2000).ok(0, 0, 1000).ok(1, 0, 8000);
    sensors.skipped(0, 3000, "late").skipped(0, Long.MAX_VALUE / 2, "rejected");
    sensors.ok(0, 2, 7000).ok(0, 0, 12_001).ok(0, 1, 13_000).ok(2, 0, 90_000).ok(3, 0, 94_000);
    try (TopologyTestDriver driver = driver(WAITING.expiry(Duration.ofSeconds(5)))) {
      List<TestRecord<String, String>> results = drive(driver, sensors);
      Sensors.assertAnswers(9, results.stream().map(TestRecord::value).toList());
      TestRecord<String, String> last = results.get(8);
      assertEquals("sensor 2 90000", last.key() + " " + last.timestamp());
      assertArrayEquals(new byte[] {8}, last.headers().lastHeader("id").value());
      try (var keys = driver.getKeyValueStore("states").all()) {
        assertEquals("sensor 2", keys.next().key.toString());
        assertTrue(!keys.hasNext());
      }
    }
  }

  @Test
  void withNoGraceTheOrderOfArrivalCounts() {
    Sensors sensors = new Sensors().ok(0, 0, 2000).skipped(0, 1000, "late");
    sensors.skipped(0, Long.MAX_VALUE / 2, "rejected").ok(0, 1, 3000);
    try (TopologyTestDriver driver = driver(MODEL)) {
      Sensors.assertAnswers(4, drive(driver, sensors).stream().map(TestRecord::value).toList());
    }
  }

  @Test
  void int8IsAsOnOneMachine() {
    try (TopologyTestDriver driver = driver(KafkaModel.of(Sensors.wide()).precision("int8"))) {
      Sensors.assertAnswers(
          3, drive(driver, Sensors.inInt8()).stream().map(TestRecord::value).toList());
    }
  }

  @Test
  void aNullKeyOrValueIsRejected() {
    StreamsBuilder builder = new StreamsBuilder();
    List<String> statuses = new ArrayList<>();
    builder.stream("in", Consumed.with(TEXT, TEXT))
        .process(WAITING.step("s", TEXT, TEXT, Sensors::event, (x, outcome) -> outcome.describe()))
        .foreach((key, status) -> statuses.add(status));
    try (TopologyTestDriver driver = new TopologyTestDriver(builder.build(), local())) {
      var input = driver.createInputTopic("in", TEXT.serializer(), TEXT.serializer());
      input.pipeInput(null, "{}", 1);
      input.pipeInput("key", null, 2);
      input.pipeInput("key", null, 9000);
    }
    assertEquals(
        List.of("rejected: The key or the time is null.", "rejected: The event is null."),
        statuses);
  }

  @Test
  void aFunctionThatFailsCostsOnlyItsOwnRecord() {
    StreamsBuilder builder = new StreamsBuilder();
    List<String> results = new ArrayList<>();
    builder.stream("in", Consumed.with(TEXT, TEXT))
        .process(
            WAITING.step(
                "s",
                TEXT,
                TEXT,
                text -> Event.vector(Float.parseFloat(text), 0, 0),
                (text, outcome) -> Integer.parseInt(text) + " " + outcome.describe()))
        .foreach((key, result) -> results.add(result));
    Properties settings = local();
    settings.put("processing.exception.handler", LogAndContinueProcessingExceptionHandler.class);
    try (TopologyTestDriver driver = new TopologyTestDriver(builder.build(), settings)) {
      var input = driver.createInputTopic("in", TEXT.serializer(), TEXT.serializer());
      List.of("1", "unreadable", "2.5", "3").forEach(text -> input.pipeInput(text, text, 1));
      input.pipeInput("1", "4", 9000);
      input.pipeInput("1", "5", 19_000);
    }
    assertEquals(List.of("1 ok", "3 ok", "4 ok"), results);
  }

  /** On a busy machine, the short timeouts that make a restart quick may cost a thread. */
  private static void start(KafkaStreams application) {
    application.setUncaughtExceptionHandler(
        error -> {
          error.printStackTrace();
          return StreamThreadExceptionResponse.REPLACE_THREAD;
        });
    application.start();
  }

  private Properties local() {
    Properties settings = new Properties();
    settings.put("state.dir", folder.toString());
    return settings;
  }

  private TopologyTestDriver driver(KafkaModel model) {
    return new TopologyTestDriver(topology("test", model), local());
  }

  private static List<TestRecord<String, String>> drive(
      TopologyTestDriver driver, Sensors sensors) {
    TestInputTopic<String, String> input =
        driver.createInputTopic("test-in", TEXT.serializer(), TEXT.serializer());
    for (String json : sensors.json()) {
      Sensors.Reading reading = Sensors.reading(json);
      RecordHeaders headers = new RecordHeaders();
      headers.add("id", new byte[] {(byte) reading.id()}).add("empty", null);
      input.pipeInput(new TestRecord<>(reading.key(), json, headers, reading.time()));
    }
    return driver
        .createOutputTopic("test-out", TEXT.deserializer(), TEXT.deserializer())
        .readRecordsToList();
  }

  private static KStream<String, String> stream(
      StreamsBuilder builder, String name, KafkaModel model) {
    var answers =
        builder.stream(name + "-in", Consumed.with(TEXT, TEXT))
            .process(
                model.step(
                    "states",
                    TEXT,
                    TEXT,
                    Sensors::event,
                    (json, outcome) -> json == null ? null : Sensors.answer(json, outcome)));
    answers.to(name + "-out", Produced.with(TEXT, TEXT));
    return answers;
  }

  private static Topology topology(String name, KafkaModel model) {
    StreamsBuilder builder = new StreamsBuilder();
    stream(builder, name, model);
    return builder.build();
  }

  private KafkaStreams application(String name, KafkaModel model, int threads) {
    Path states = folder.resolve(UUID.randomUUID().toString()); // As on a new machine.
    return new KafkaStreams(
        topology(name, model), settings(broker.bootstrapServers(), name, states, threads));
  }

  private static Properties settings(String servers, String name, Path states, int threads) {
    Properties settings = new Properties();
    settings.putAll(
        Map.of(
            "bootstrap.servers",
            servers,
            "application.id",
            name,
            "state.dir",
            states.toString(),
            "num.stream.threads",
            threads,
            "processing.guarantee",
            "exactly_once_v2",
            "transaction.timeout.ms",
            8000,
            "session.timeout.ms",
            3000,
            "heartbeat.interval.ms",
            300));
    return settings;
  }

  private static void createTopics(String name) throws Exception {
    try (Admin admin = Admin.create(client())) {
      admin
          .createTopics(
              List.of(
                  new NewTopic(name + "-in", PARTITIONS, (short) 1),
                  new NewTopic(name + "-out", PARTITIONS, (short) 1)))
          .all()
          .get();
    }
  }

  private static void send(String name, List<String> readings) {
    try (var producer = new KafkaProducer<>(client(), TEXT.serializer(), TEXT.serializer())) {
      for (String json : readings) {
        Sensors.Reading reading = Sensors.reading(json);
        producer.send(
            new ProducerRecord<>(name + "-in", null, reading.time(), reading.key(), json));
      }
    }
  }

  /** Moves a partition's stream time past every reading. */
  private static void flush(String name, int partition) {
    try (var producer = new KafkaProducer<>(client(), TEXT.serializer(), TEXT.serializer())) {
      producer.send(
          new ProducerRecord<String, String>(
              name + "-in", partition, 99 * Sensors.PERIOD, "end", null));
    }
  }

  /** The committed answers, once there are at least so many and no more come. */
  private static List<String> receive(String name, int count) {
    List<String> answers = new ArrayList<>();
    try (var consumer = new KafkaConsumer<>(client(), TEXT.deserializer(), TEXT.deserializer())) {
      consumer.assign(
          IntStream.range(0, PARTITIONS)
              .mapToObj(partition -> new TopicPartition(name + "-out", partition))
              .toList());
      for (int before = -1; answers.size() < count || answers.size() > before; ) {
        before = answers.size();
        consumer.poll(Duration.ofMillis(500)).forEach(record -> answers.add(record.value()));
      }
    }
    return answers;
  }

  private static Map<String, Object> client() {
    return Map.of(
        "bootstrap.servers", broker.bootstrapServers(),
        "isolation.level", "read_committed",
        "auto.offset.reset", "earliest");
  }
}
