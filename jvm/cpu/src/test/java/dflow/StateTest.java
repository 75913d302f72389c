package dflow;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class StateTest extends Streams {
  @Test
  void stepsThroughBytesGiveTheWholeSequence() {
    State state = MODEL.initialState();
    for (int step = 0; step < STEPS; step++) {
      state = State.fromBytes(state.toBytes());
      Step next = network.step(X[1][step], state);
      assertOutput(1, step, next.output());
      assertEquals(next.state(), network.step(X[1][step], state).state());
      state = next.state();
    }
  }

  @Test
  void anyCuttingGivesTheWholeSequence() {
    Random random = new Random(1);
    for (int trial = 0; trial < 30; trial++) {
      State state = MODEL.initialState();
      int[] done = new int[ROWS];
      while (Arrays.stream(done).sum() < ROWS * STEPS) {
        float[][][] pieces = new float[ROWS][][];
        Arrays.setAll(
            pieces,
            row ->
                Arrays.copyOfRange(
                    X[row], done[row], Math.min(STEPS, done[row] + random.nextInt(7))));
        Result result = network.run(Batch.sequences(pieces), state);
        for (int row = 0; row < ROWS; row++) {
          for (float[] output : result.output().toSequences()[row]) {
            assertOutput(row, done[row]++, output);
          }
        }
        state = result.state();
      }
    }
  }

  @Test
  void versionOneStillOpens() throws IOException {
    byte[] bytes = Files.readAllBytes(FIXTURES.resolve("state-1.bin"));
    State state = State.fromBytes(bytes);
    assertArrayEquals(bytes, state.toBytes());
    assertEquals(List.of("conv1d.history", "gru.h", "lstm.c", "lstm.h"), state.names());
    assertArrayEquals(X[2][4], state.get("conv1d.history")[3][2]);
    assertOutputs(5, network.step(at(5), state).output());
  }

  @Test
  void refusesDamagedAndNewerBytes() {
    byte[] bytes = network.step(X[0][0], MODEL.initialState()).state().toBytes();
    for (int position = 0; position < bytes.length; position++) {
      byte[] shorter = Arrays.copyOf(bytes, position);
      byte[] changed = bytes.clone();
      changed[position] ^= 0x40;
      assertThrows(FormatException.class, () -> State.fromBytes(shorter));
      assertThrows(FormatException.class, () -> State.fromBytes(changed));
    }
    assertThrows(
        FormatException.class, () -> State.fromBytes(Arrays.copyOf(bytes, bytes.length + 1)));
    bytes[4] = 2;
    assertRefused(FormatException.class, "Upgrade dflow", () -> State.fromBytes(bytes));
  }

  @Test
  void refusesWhatDoesNotFit() {
    State state = network.step(at(0), MODEL.initialState()).state();
    Network other = scope.compile(otherModel());
    assertRefused(ShapeException.class, "another model", () -> other.step(at(1), state));
    assertRefused(ShapeException.class, "has 4 rows", () -> network.step(X[0][1], state));
    assertRefused(ShapeException.class, "width 3, got 2", () -> network.step(new float[2], state));
    assertRefused(
        ShapeException.class, "expects vectors", () -> network.step(Batch.sequences(X), state));
    assertRefused(DflowException.class, "initialState", () -> network.step(X[0][1], null));
  }

  @Test
  void refusesAStateThatIsNotFinite() {
    float[] values = new float[MODEL.layout.size()];
    values[values.length - 1] = Float.NaN;
    State state = State.fromBytes(new State(MODEL.layout, 1, values).toBytes());
    assertRefused(ShapeException.class, "not finite", () -> network.step(X[0][0], state));
    assertRefused(
        ShapeException.class, "not finite", () -> network.keyedStreams(1).put("k", state));
  }

  @Test
  void namesTheLayerThatNeedsTheFuture() {
    Model model = Model.load(FIXTURES.resolve("scan-1.safetensors"));
    Network ahead = scope.compile(model);
    String fault = "layer 'scan' runs backward";
    assertRefused(
        DflowException.class, fault, () -> ahead.step(new float[1], model.initialState()));
    assertRefused(DflowException.class, fault, () -> ahead.keyedStreams(1));
  }
}
