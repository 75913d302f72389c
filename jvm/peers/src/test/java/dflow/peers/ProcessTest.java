package dflow.peers;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.Batch;
import dflow.KeyedStreams;
import dflow.Model;
import dflow.Network;
import dflow.Scope;
import dflow.State;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Stream;
import org.bytedeco.javacpp.Pointer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What serving costs the process. The heap is resident from the start, and is measured apart. */
class ProcessTest {
  private static final Model MODEL = Model.load(Interop.FIXTURES.resolve("stream-1.safetensors"));
  private static final int KEYS = 100_000;

  private final Random random = new Random(3);

  @Test
  void memoryStaysFlatOverFiveMillionStepsAndAHundredThousandKeys() {
    try (Scope scope = Scope.cpu(1)) {
      Network network = scope.compile(MODEL);
      KeyedStreams streams = network.keyedStreams(KEYS);
      serveAMillion(network, streams);
      long heap = liveHeap();
      long resident = Pointer.physicalBytes();
      for (int round = 0; round < 5; round++) {
        serveAMillion(network, streams);
      }
      heap = liveHeap() - heap;
      resident = Pointer.physicalBytes() - resident;
      String growth =
          "Growth in kB: resident %d, live heap %d".formatted(resident >> 10, heap >> 10);
      System.out.println(growth);
      assertTrue(resident < 12_000_000 && heap < 2_000_000, growth);
      assertEquals(KEYS, streams.counters().keys());
      assertTrue(streams.counters().evicted() > KEYS);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  @EnabledOnOs(OS.LINUX)
  void eachCallerHasAtMostItsShareOfThreads(int threads) throws IOException {
    String name = "caller of " + threads; // A native thread takes the name of the one that made it.
    ExecutorService pool = Executors.newFixedThreadPool(8, task -> new Thread(task, name));
    try (Scope scope = Scope.cpu(threads)) {
      Network network = scope.compile(MODEL);
      Batch large = Batch.sequences(new float[2000][50][3]);
      Stream.generate(() -> CompletableFuture.runAsync(() -> network.predict(large), pool))
          .limit(8)
          .toList()
          .forEach(CompletableFuture::join);
      int count = threadsNamed(name);
      assertTrue(count >= 8 && count <= 8 * threads, count + " threads");
    } finally {
      pool.shutdown();
    }
  }

  /** Keyed calls of many sizes, over more keys than fit, with single steps between them. */
  private void serveAMillion(Network network, KeyedStreams streams) {
    State state = MODEL.initialState();
    for (int events = 0, rows; events < 1_000_000; events += rows) {
      rows = 1 + random.nextInt(1000);
      List<String> keys = random.ints(rows, 0, KEYS * 5 / 4).mapToObj(key -> "key " + key).toList();
      streams.step(keys, Batch.flat(new float[rows * 3], 3));
      for (int step = 0; step < 50; step++) {
        state = network.step(new float[] {0.1f, -0.2f, 0.3f}, state).state();
      }
    }
  }

  private static long liveHeap() {
    System.gc();
    return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
  }

  private static int threadsNamed(String name) throws IOException {
    int count = 0;
    try (Stream<Path> tasks = Files.list(Path.of("/proc/self/task"))) {
      for (Path task : tasks.toList()) {
        try {
          count += Files.readString(task.resolve("comm")).strip().equals(name) ? 1 : 0;
        } catch (NoSuchFileException ended) {
          // One of the JVM's own threads, which come and go.
        }
      }
    }
    return count;
  }
}
