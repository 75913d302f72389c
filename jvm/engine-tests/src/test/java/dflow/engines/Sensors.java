package dflow.engines;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.google.gson.Gson;
import dflow.Batch;
import dflow.Event;
import dflow.Loss;
import dflow.Model;
import dflow.Optimizer;
import dflow.Outcome;
import dflow.Scope;
import dflow.State;
import dflow.Training;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Random;

/**
 * Readings for both engines, as JSON, with the answers that are due. Those come from the float64
 * reference's outputs for four whole sequences.
 */
final class Sensors {
  /** A reading, the status that is due, and the output that is due or null. */
  record Reading(int id, String key, long time, float[] x, String status, float[] y) {}

  /** What an engine made of one. */
  record Answer(Reading reading, String status, float[] y) {}

  private record Case(float[][][] x, float[][][] y) {}

  private static final Path FIXTURES = Path.of(System.getProperty("dflow.fixtures"));
  private static final Gson JSON = new Gson();
  private static final Case CASE = readCase();

  static final Model MODEL = Model.load(FIXTURES.resolve("stream-1.safetensors"));

  /** The milliseconds between a sensor's readings. */
  static final long PERIOD = 1000;

  private final List<Reading> readings = new ArrayList<>();

  /** Adds one step of the key's sequence, to be stepped. */
  Sensors ok(int key, int step, long time) {
    return add(key, time, CASE.x[key % 4][step], "ok", CASE.y[key % 4][step]);
  }

  /** Adds a reading that fits the model, but must be skipped. */
  Sensors skipped(int key, long time, String status) {
    return add(key, time, new float[] {9, -9, 9}, status, null);
  }

  Sensors add(int key, long time, float[] x, String status, float[] y) {
    readings.add(new Reading(readings.size(), "sensor " + key, time, x, status, y));
    return this;
  }

  List<String> json() {
    return readings.stream().map(JSON::toJson).toList();
  }

  /**
   * Twelve steps of many keys, with repeats and bad readings among them. If they are shuffled, none
   * is more than three periods out of order.
   */
  static Sensors many(int keys, boolean shuffled) {
    Sensors sensors = new Sensors();
    Random random = new Random(5);
    List<int[]> order = new ArrayList<>();
    for (int step = 0; step < 12; step++) {
      for (int key = 0; key < keys; key++) {
        order.add(new int[] {key, step});
      }
      if (shuffled && step % 3 == 2) {
        Collections.shuffle(order.subList(order.size() - 3 * keys, order.size()), random);
      }
    }
    for (int[] next : order) {
      long time = (next[1] + 1) * PERIOD;
      int fault = random.nextInt(12);
      if (fault == 0) {
        sensors.add(next[0], time, new float[2], "rejected", null);
      }
      sensors.ok(next[0], next[1], time);
      if (fault == 1) {
        sensors.skipped(next[0], time, "repeated");
      }
    }
    return sensors;
  }

  /** The same blueprint with other weights. */
  static Model retrained() {
    try (Scope scope = Scope.cpu(1)) {
      Training training = scope.train(MODEL, Loss.mse(), Optimizer.adam(0.1));
      training.step(Batch.sequences(CASE.x), Batch.sequences(new float[4][12][2]));
      return training.model();
    }
  }

  /** Adds key 0's second step, as another model gives it after MODEL's first, or afresh. */
  Sensors secondStep(Model other, boolean adopted, long time) {
    try (Scope scope = Scope.cpu(1)) {
      State first = scope.compile(MODEL).step(CASE.x[0][0], MODEL.initialState()).state();
      State state = adopted ? other.adopt(first) : other.initialState();
      return add(
          0, time, CASE.x[0][1], "ok", scope.compile(other).step(CASE.x[0][1], state).output());
    }
  }

  /** A model that is wide enough to be rounded. */
  static Model wide() {
    return Model.load(FIXTURES.resolve("wide-1.safetensors"));
  }

  /** Three steps of that, as one machine gives them in int8. */
  static Sensors inInt8() {
    Sensors sensors = new Sensors();
    try (Scope scope = Scope.open("cpu", 1, "int8")) {
      float[][] y = scope.compile(wide()).predict(Batch.sequences(CASE.x[0])).toSequences()[0];
      for (int step = 0; step < 3; step++) {
        sensors.add(0, step, CASE.x[0][step], "ok", y[step]);
      }
    }
    return sensors;
  }

  static Reading reading(String json) {
    return JSON.fromJson(json, Reading.class);
  }

  static Reading answered(String json) {
    return JSON.fromJson(json, Answer.class).reading;
  }

  static Event event(String json) {
    return Event.vector(reading(json).x);
  }

  static String answer(String json, Outcome outcome) {
    return JSON.toJson(new Answer(reading(json), outcome.describe(), outcome.output()));
  }

  /** Each of the first readings has exactly one answer, which is the one due. */
  static void assertAnswers(int count, Collection<String> json) {
    List<Answer> answers =
        json.stream()
            .map(each -> JSON.fromJson(each, Answer.class))
            .sorted(Comparator.comparingInt(answer -> answer.reading.id))
            .toList();
    assertEquals(count, answers.size());
    for (int id = 0; id < count; id++) {
      Answer answer = answers.get(id);
      assertEquals(id, answer.reading.id);
      assertEquals(answer.reading.status, answer.status.split(":")[0], "reading " + id);
      assertArrayEquals(answer.reading.y, answer.y, 1e-5f, "reading " + id);
    }
  }

  private static Case readCase() {
    try {
      return JSON.fromJson(Files.readString(FIXTURES.resolve("stream-1.json")), Case.class);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
