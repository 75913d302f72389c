package dflow.engines;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.DflowException;
import dflow.Event;
import dflow.Model;
import dflow.OtherModel;
import dflow.Scope;
import dflow.flink.FlinkModel;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Stream;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.client.JobExecutionException;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.ExceptionUtils;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jobs on one session cluster, with their states in RocksDB. */
@Timeout(180)
class FlinkTest {
  private static final long DELAY = 3 * Sensors.PERIOD;
  private static final FlinkModel MODEL = FlinkModel.of(Sensors.MODEL);
  private static final Queue<String> ANSWERS = new ConcurrentLinkedQueue<>();
  private static volatile List<String> readings;
  private static MiniCluster cluster;

  @TempDir Path folder;
  private final Configuration settings = new Configuration();

  @BeforeAll
  static void start() throws Exception {
    Configuration local = new Configuration();
    local.setString("rest.bind-port", "0");
    cluster =
        new MiniCluster(
            new MiniClusterConfiguration.Builder()
                .setConfiguration(local)
                .setCommonBindAddress("127.0.0.1")
                .setNumSlotsPerTaskManager(3)
                .build());
    cluster.start();
  }

  @AfterAll
  static void stop() throws Exception {
    cluster.close();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aKilledJobGoesOnAtAnotherParallelism(boolean waits) throws Exception {
    FlinkModel model = waits ? MODEL : MODEL.withoutWaiting();
    Sensors sensors = Sensors.many(300, waits);
    kill(model, sensors, 2, 2000);
    run(model, sensors, 3, -1);
    Sensors.assertAnswers(readings.size(), ANSWERS);
  }

  @Test
  void aReadingBehindTheWatermarkIsLateAndAGapStartsAfresh() throws Exception {
    Sensors sensors = new Sensors().ok(0, 1, 2000).ok(0, 0, 1000).ok(1, 0, 8000);
    sensors.skipped(0, 3000, "late").ok(0, 2, 7000).ok(0, 0, 12_001).ok(0, 1, 13_000);
    sensors.ok(2, 0, 90_000).ok(1, 0, 91_000);
    run(MODEL.expiry(Duration.ofSeconds(5)), sensors, 1, -1);
    Sensors.assertAnswers(9, ANSWERS);
  }

  @Test
  void withoutWaitingTheOrderOfArrivalCountsAndAWrongDateSilencesNothing() throws Exception {
    Sensors sensors = new Sensors().ok(0, 0, 2000).skipped(0, 1000, "late");
    sensors.skipped(0, Long.MAX_VALUE / 2, "rejected").ok(0, 1, 3000);
    settings.setString("pipeline.object-reuse", "true");
    run(MODEL.withoutWaiting(), sensors, 2, -1);
    Sensors.assertAnswers(4, ANSWERS);
  }

  @Test
  void int8IsAsOnOneMachine() throws Exception {
    run(FlinkModel.of(Sensors.wide()).precision("int8"), Sensors.inInt8(), 1, -1);
    Sensors.assertAnswers(3, ANSWERS);
  }

  @Test
  void batchModeGivesTheSameAnswers() throws Exception {
    Sensors sensors = new Sensors();
    for (int at = 0; at < 60; at++) {
      sensors.ok(at % 5, 11 - at / 5, 100_000 - at * Sensors.PERIOD);
    }
    settings.setString("execution.runtime-mode", "BATCH");
    run(MODEL, sensors, 2, -1);
    Sensors.assertAnswers(60, ANSWERS);
  }

  @Test
  void anotherModelsStatesAreRefusedAtOnceOrAdoptedOrReset() throws Exception {
    Model other = Sensors.retrained();
    FlinkModel next = FlinkModel.of(other).withoutWaiting();
    kill(MODEL.withoutWaiting(), first(), 1, 20);
    Exception refusal =
        assertThrows(JobExecutionException.class, () -> run(next, first().ok(1, 0, 9), 1, -1));
    assertTrue(ExceptionUtils.stringifyException(refusal).contains("belongs to another model"));
    for (OtherModel choice : List.of(OtherModel.ADOPT, OtherModel.RESET)) {
      run(next.otherModel(choice), first().secondStep(other, choice == OtherModel.ADOPT, 9), 2, -1);
      Sensors.assertAnswers(readings.size(), ANSWERS);
    }
  }

  /** One step, and enough repeats to outlast a checkpoint. */
  private static Sensors first() {
    Sensors sensors = new Sensors().ok(0, 0, 1);
    for (int repeat = 0; repeat < 2000; repeat++) {
      sensors.skipped(0, 1, "repeated");
    }
    return sensors;
  }

  @Test
  void idleKeysLeaveTheStore() throws Exception {
    Sensors sensors = new Sensors().ok(0, 0, 1);
    for (int filler = 0; filler < 2000; filler++) {
      sensors.add(1, 100_000, new float[0], "rejected", null);
    }
    kill(MODEL.expiry(Duration.ofSeconds(1)), sensors, 1, 20);
    run(FlinkModel.of(Sensors.retrained()), sensors, 1, -1); // Any state left would be refused.
    Sensors.assertAnswers(readings.size(), ANSWERS);
  }

  /** The class path stands for Flink's lib folder, and each job has a class loader of its own. */
  @Test
  void twentyJobsLeaveThreadsMemoryAndDiskFlat() throws Exception {
    Sensors sensors = Sensors.many(4, true);
    run(MODEL, sensors, 2, -1);
    Path cache = Path.of(System.getProperty("org.bytedeco.javacpp.cachedir"));
    List<String> threads = nativeThreads();
    long bytes = size(cache);
    for (int job = 0; job < 20; job++) {
      run(MODEL, sensors, 2, -1);
    }
    Sensors.assertAnswers(readings.size(), ANSWERS);
    assertEquals(threads, nativeThreads());
    assertEquals(bytes, size(cache));
    assertEquals(0, Scope.memory());
  }

  private static List<String> nativeThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .map(Thread::getName)
        .filter(name -> name.startsWith("JavaCPP") || name.startsWith("dflow-"))
        .sorted()
        .toList();
  }

  private static long size(Path tree) throws IOException {
    try (Stream<Path> files = Files.walk(tree)) {
      return files.map(Path::toFile).mapToLong(File::length).sum();
    }
  }

  /** Runs a job until it fails, and has the next one resume from its last checkpoint. */
  private void kill(FlinkModel model, Sensors sensors, int parallelism, int from) throws Exception {
    settings.setString("execution.checkpointing.interval", "50 ms");
    settings.setString("execution.checkpointing.dir", folder.toUri().toString());
    settings.setString(
        "execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
    Exception death =
        assertThrows(JobExecutionException.class, () -> run(model, sensors, parallelism, from));
    assertTrue(ExceptionUtils.stringifyException(death).contains("Killed"));
    settings.removeKey("execution.checkpointing.interval");
    try (Stream<Path> files = Files.walk(folder)) {
      Path latest =
          files
              .filter(file -> file.endsWith("_metadata"))
              .max(Comparator.comparingLong(file -> file.toFile().lastModified()))
              .orElseThrow();
      settings.setString("execution.state-recovery.path", latest.toUri().toString());
    }
  }

  private void run(FlinkModel model, Sensors sensors, int parallelism, int killFrom)
      throws Exception {
    ANSWERS.clear();
    readings = sensors.json();
    settings.setString("state.backend.type", "rocksdb");
    settings.setString("restart-strategy.type", "none");
    StreamExecutionEnvironment job = new StreamExecutionEnvironment(settings);
    job.setParallelism(1);
    WatermarkStrategy<String> watermarks =
        WatermarkStrategy.<String>forGenerator(context -> new AfterEach())
            .withTimestampAssigner((json, none) -> Sensors.reading(json).time());
    model
        .step(
            job.fromSequence(0, 9999) // A checkpoint holds this range, so all jobs have one.
                .uid("source")
                .filter(position -> position < readings.size())
                .map(new Killer(killFrom))
                .assignTimestampsAndWatermarks(watermarks)
                .keyBy(json -> Sensors.reading(json).key()),
            new Reader(),
            Sensors::answer)
        .uid("model")
        .setParallelism(parallelism)
        .map(new Ledger())
        .uid("ledger")
        .setParallelism(parallelism);
    JobGraph graph = job.getStreamGraph().getJobGraph();
    cluster.executeJobBlocking(graph);
  }

  @Test
  void aRecordThatHoldsAnOutcomeIsRefused() {
    var keyed = new StreamExecutionEnvironment(settings).fromData("").keyBy(text -> text);
    assertThrows(
        DflowException.class, () -> MODEL.step(keyed, Sensors::event, (text, outcome) -> outcome));
  }

  /** It checks that its own keyed state is that of the record which it reads. */
  private static final class Reader extends RichMapFunction<String, Event> {
    private static final long serialVersionUID = 1L;

    @Override
    public Event map(String json) throws IOException {
      var owner = getRuntimeContext().getState(new ValueStateDescriptor<>("owner", String.class));
      String key = Sensors.reading(json).key();
      assertEquals(key, Objects.requireNonNullElse(owner.value(), key));
      owner.update(key);
      return Sensors.event(json);
    }
  }

  private static final class AfterEach implements WatermarkGenerator<String> {
    @Override
    public void onEvent(String json, long time, WatermarkOutput output) {
      output.emitWatermark(new Watermark(time - DELAY - 1));
    }

    @Override
    public void onPeriodicEmit(WatermarkOutput output) {}
  }

  /** From some reading on it goes slowly, and fails a little after the next checkpoints. */
  private static final class Killer implements MapFunction<Long, String>, CheckpointListener {
    private static final long serialVersionUID = 1L;

    private final int from;
    private boolean slow;
    private int checkpoints;

    Killer(int from) {
      this.from = from;
    }

    @Override
    public String map(Long position) throws InterruptedException {
      slow = from >= 0 && position >= from;
      if (checkpoints >= 2 && position % 10 == 0) {
        throw new IllegalStateException("Killed");
      }
      Thread.sleep(slow ? 20 : 0);
      return readings.get(position.intValue());
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) {
      checkpoints += slow ? 1 : 0;
    }
  }

  /** Keeps the answers in its own state, so that each counts exactly once. */
  private static final class Ledger extends RichMapFunction<String, String>
      implements CheckpointedFunction {
    private static final long serialVersionUID = 1L;

    private final ArrayList<String> answers = new ArrayList<>();
    private transient ListState<String> state;

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
      state =
          context
              .getOperatorStateStore()
              .getListState(new ListStateDescriptor<>("answers", String.class));
      state.get().forEach(answers::add);
    }

    @Override
    public String map(String answer) {
      answers.add(answer);
      return answer;
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
      state.update(answers);
    }

    @Override
    public void close() {
      ANSWERS.addAll(answers);
    }
  }
}
