package dflow;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dflow.KeyedStreams.Counters;
import dflow.internal.file.Storage;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class KeyedStreamsTest extends Streams {
  private static final List<String> KEYS = List.of("0", "1", "2", "3");

  @TempDir Path folder;
  private Instant now = Instant.EPOCH;
  private final KeyedStreams streams =
      network.keyedStreams(ROWS, Duration.ofSeconds(10), () -> now);

  @Test
  void anyInterleavingAndRestartGivesTheWholeSequences() {
    int keys = 700;
    Random random = new Random(2);
    List<Integer> events =
        new ArrayList<>(IntStream.range(0, keys * STEPS).map(at -> at % keys).boxed().toList());
    Collections.shuffle(events, random);
    int[] done = new int[keys];
    KeyedStreams store = network.keyedStreams(keys);
    while (!events.isEmpty()) {
      List<Integer> call = events.subList(0, Math.min(events.size(), random.nextInt(1200)));
      int[] steps = call.stream().mapToInt(key -> done[key]++).toArray();
      float[][] x = new float[steps.length][];
      Arrays.setAll(x, row -> X[call.get(row) % ROWS][steps[row]]);
      float[][] y =
          store
              .step(call.stream().map(key -> "\ud800 é " + key).toList(), Batch.vectors(x))
              .toVectors();
      for (int row = 0; row < steps.length; row++) {
        assertOutput(call.get(row) % ROWS, steps[row], y[row]);
      }
      call.clear();
      store.snapshot(folder.resolve("snapshot"));
      store = network.keyedStreams(keys);
      assertTrue(store.restore(folder.resolve("snapshot"), OtherModel.REFUSE));
    }
  }

  @Test
  void aBadEventChangesNothing() {
    streams.step(KEYS, at(0));
    byte[] before = snapshot();
    now = now.plusSeconds(1);
    List<String> keys = List.of("0", "new", "0");
    float[] good = X[0][1];
    Batch nan = Batch.vectors(good, good, new float[] {0, Float.NaN, 0});
    assertRefused(ShapeException.class, "NaN at row 2, column 1", () -> streams.step(keys, nan));
    assertRefused(ShapeException.class, "width 3", () -> streams.step("0", new float[4]));
    assertRefused(ShapeException.class, "got 3 for 4", () -> streams.step(keys, at(1)));
    assertRefused(
        ShapeException.class,
        "null at row 1",
        () -> streams.step(Arrays.asList("0", null), Batch.vectors(good, good)));
    assertArrayEquals(before, snapshot());
    assertEquals(new Counters(4, 4, 4, 0, 0, 0), streams.counters());
    assertOutputs(1, streams.step(KEYS, at(1)));
  }

  @Test
  void theLongestIdleKeyMakesRoom() {
    streams.step(KEYS, at(0));
    streams.step("0", X[0][1]);
    streams.state("1"); // Looking is not using.
    streams.step("new", X[0][0]);
    assertEquals(new Counters(4, 6, 0, 1, 0, 0), streams.counters());
    assertOutput(0, 2, streams.step("0", X[0][2]));
    assertOutput(1, 0, streams.step("1", X[1][0]));
  }

  @Test
  void idleKeysExpireAlsoAcrossARestart() {
    streams.step(KEYS, at(0));
    now = now.plusSeconds(10);
    assertOutput(0, 1, streams.step("0", X[0][1]));
    streams.restore(new ByteArrayInputStream(snapshot()), OtherModel.REFUSE);
    now = now.plusMillis(1);
    assertEquals(new Counters(1, 5, 0, 0, 3, 0), streams.counters());
    assertOutput(0, 2, streams.step("0", X[0][2]));
    assertOutput(1, 0, streams.step("1", X[1][0]));
  }

  @Test
  void statesAreResetAndMoved() {
    streams.step(KEYS, at(0));
    streams.put("0", streams.state("1").orElseThrow());
    assertOutput(1, 1, streams.step("0", X[1][1]));
    assertOutput(1, 1, network.step(X[1][1], streams.state("1").orElseThrow()).output());
    assertTrue(streams.reset("2"));
    assertFalse(streams.reset("2"));
    streams.resetAll();
    assertEquals(new Counters(0, 5, 0, 0, 0, 4), streams.counters());
    assertOutputs(0, streams.step(KEYS, at(0)));
  }

  @Test
  void versionOneStillOpens() {
    KeyedStreams store = network.keyedStreams(ROWS);
    store.restore(FIXTURES.resolve("snapshot-1.bin"), OtherModel.REFUSE);
    assertOutputs(5, store.step(KEYS, at(5)));
  }

  @Test
  void anotherModelsSnapshotIsRefusedOrReset() {
    KeyedStreams other = scope.compile(otherModel()).keyedStreams(ROWS);
    other.step("kept", X[0][0]);
    Path snapshot = FIXTURES.resolve("snapshot-1.bin");
    assertRefused(
        ShapeException.class, "OtherModel.RESET", () -> other.restore(snapshot, OtherModel.REFUSE));
    assertRefused(
        ShapeException.class,
        "another model",
        () -> streams.put("0", other.state("kept").orElseThrow()));
    assertFalse(other.restore(snapshot, OtherModel.RESET));
    assertEquals(0, other.counters().keys());
  }

  @Test
  void aDamagedSnapshotChangesNothing() {
    streams.step(KEYS, at(0));
    byte[] bytes = snapshot();
    for (int position = 0; position < bytes.length; position++) {
      byte[] changed = bytes.clone();
      changed[position] ^= 0x40;
      for (byte[] damaged : List.of(changed, Arrays.copyOf(bytes, position))) {
        assertThrows(
            FormatException.class,
            () -> streams.restore(new ByteArrayInputStream(damaged), OtherModel.RESET));
      }
    }
    assertArrayEquals(bytes, snapshot());
  }

  @Test
  void aFailedWriteKeepsTheOldFile() throws IOException {
    Path file = Files.writeString(folder.resolve("snapshot"), "old");
    Storage.Writer failing =
        stream -> {
          stream.write(new byte[100_000]);
          throw new IOException("No space left");
        };
    assertRefused(FileException.class, "No space left", () -> Storage.write(file, failing));
    assertEquals("old", Files.readString(file));
    try (Stream<Path> files = Files.list(folder)) {
      assertEquals(List.of(file), files.toList());
    }
  }

  @Test
  void anInterruptedThreadStillTakesASnapshot() throws IOException {
    streams.step(KEYS, at(0));
    Thread.currentThread().interrupt();
    try {
      streams.snapshot(folder.resolve("snapshot"));
    } finally {
      assertTrue(Thread.interrupted());
    }
    assertArrayEquals(snapshot(), Files.readAllBytes(folder.resolve("snapshot")));
  }

  @Test
  void mistakesAreNamedInPlainWords() {
    Path absent = folder.resolve("absent/snapshot");
    String fault = absent + ": No such file or directory.";
    assertRefused(FileException.class, fault, () -> streams.snapshot(absent));
    assertRefused(FileException.class, fault, () -> streams.restore(absent, OtherModel.REFUSE));
    assertRefused(DflowException.class, "capacity must be", () -> network.keyedStreams(0));
    assertRefused(
        DflowException.class,
        "expiry must be",
        () -> network.keyedStreams(1, Duration.ZERO, () -> now));
  }

  private byte[] snapshot() {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    streams.snapshot(bytes);
    return bytes.toByteArray();
  }
}
