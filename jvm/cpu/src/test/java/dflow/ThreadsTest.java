package dflow;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(300)
class ThreadsTest extends Streams {
  private static final int THREADS = 8;

  private final ExecutorService pool = Executors.newFixedThreadPool(THREADS);

  @AfterEach
  void stopPool() {
    pool.shutdownNow();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  void eachThreadGetsWhatItGetsAlone(int threads) throws Exception {
    try (Scope own = Scope.cpu(threads)) {
      Network shared = own.compile(MODEL);
      List<float[][]> alone =
          IntStream.range(0, THREADS).mapToObj(thread -> work(shared, thread)).toList();
      await(
          start(
              thread -> {
                for (int repeat = 0; repeat < 20; repeat++) {
                  assertArrayEquals(alone.get(thread), work(shared, thread));
                }
              }));
    }
  }

  @Test
  void threadsShareAStore() throws Exception {
    KeyedStreams streams = network.keyedStreams(1000);
    await(
        start(
            thread -> {
              for (int event = 0; event < 20 * STEPS; event++) {
                float[] y =
                    streams.step(thread + "/" + event / STEPS, X[thread % ROWS][event % STEPS]);
                assertOutput(thread % ROWS, event % STEPS, y);
              }
            }));
    assertEquals(THREADS * 20 * STEPS, streams.counters().events());
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void closingDuringCallsGivesAnswersOrClosed(boolean networkFirst) throws Exception {
    for (int trial = 0; trial < 10; trial++) {
      long before = Scope.memory();
      Scope own = Scope.cpu(1);
      Network shared = own.compile(MODEL);
      CountDownLatch running = new CountDownLatch(THREADS);
      List<Future<?>> calls =
          start(
              thread ->
                  assertThrows(
                      ClosedException.class,
                      () -> {
                        for (boolean first = true; ; first = false) {
                          Batch y = shared.step(at(0), MODEL.initialState()).output();
                          if (first) {
                            running.countDown();
                          }
                          assertOutputs(0, y);
                        }
                      }));
      running.await();
      if (networkFirst) {
        shared.close();
      }
      own.close();
      await(calls);
      assertEquals(before, Scope.memory());
    }
  }

  /** A stream's steps, and then a ragged batch whose lengths depend on the thread. */
  private static float[][] work(Network shared, int thread) {
    List<float[]> results = new ArrayList<>();
    State state = MODEL.initialState();
    for (float[] x : X[thread % ROWS]) {
      Step next = shared.step(x, state);
      results.add(next.output());
      state = next.state();
    }
    results.add(shared.predict(Batch.sequences(Arrays.copyOf(X[0], thread), X[1])).toFlat());
    return results.toArray(float[][]::new);
  }

  private List<Future<?>> start(IntConsumer task) {
    return IntStream.range(0, THREADS)
        .<Future<?>>mapToObj(thread -> pool.submit(() -> task.accept(thread)))
        .toList();
  }

  private static void await(List<Future<?>> calls) throws Exception {
    for (Future<?> call : calls) {
      call.get();
    }
  }
}
