package sensors;

import dflow.Batch;
import dflow.KeyedStreams;
import dflow.Loss;
import dflow.Model;
import dflow.Network;
import dflow.Optimizer;
import dflow.OtherModel;
import dflow.Scope;
import dflow.Training;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Learns to forecast simulated sensors, then watches them and reports readings that surprise it.
 */
public final class Monitor {
  private static final int SENSORS = 50;
  private static final List<String> KEYS =
      IntStream.range(0, SENSORS).mapToObj(sensor -> "sensor " + sensor).toList();

  private Monitor() {}

  /** Trains, serves, restarts from a snapshot, and serves on. */
  public static void main(String[] arguments) throws IOException {
    try (Scope scope = Scope.cpu(1);
        InputStream resource = Monitor.class.getResourceAsStream("/forecaster.safetensors")) {
      Network network = scope.compile(train(scope, Model.load(resource)));
      KeyedStreams streams = network.keyedStreams(10_000);
      for (int time = 0; time < 20; time++) {
        streams.step(KEYS, readings(time));
      }

      Path snapshot = Files.createTempFile("sensors", ".snapshot");
      streams.snapshot(snapshot);
      streams = network.keyedStreams(10_000);
      streams.restore(snapshot, OtherModel.REFUSE);
      Files.delete(snapshot);

      for (int time = 20; time < 30; time++) {
        float[] forecast = streams.step(KEYS, readings(time)).toFlat();
        float[] actual = readings(time + 1).toFlat();
        for (int sensor = 0; sensor < SENSORS; sensor++) {
          if (Math.abs(actual[sensor] - forecast[sensor]) > 0.5) {
            System.out.println(KEYS.get(sensor) + " is off at time " + (time + 1));
          }
        }
      }
    }
  }

  private static Model train(Scope scope, Model untrained) {
    try (Training training = scope.train(untrained, Loss.mse(), Optimizer.adam(0.01).clipNorm(1))) {
      for (int epoch = 0; epoch < 30; epoch++) {
        training.epoch(history(-40), history(-39), 10);
      }
      return training.model();
    }
  }

  /** Each sensor's readings from a time on, as sequences of different lengths. */
  private static Batch history(int start) {
    float[][][] sequences = new float[SENSORS][][];
    for (int sensor = 0; sensor < SENSORS; sensor++) {
      sequences[sensor] = new float[20 + sensor % 20][];
      for (int step = 0; step < sequences[sensor].length; step++) {
        sequences[sensor][step] = new float[] {reading(sensor, start + step)};
      }
    }
    return Batch.sequences(sequences);
  }

  private static Batch readings(int time) {
    float[] values = new float[SENSORS];
    for (int sensor = 0; sensor < SENSORS; sensor++) {
      values[sensor] = reading(sensor, time);
    }
    return Batch.flat(values, 1);
  }

  /** A wave for each sensor, and one fault. */
  private static float reading(int sensor, int time) {
    return (float) Math.sin(sensor + time * (0.4 + 0.01 * sensor))
        + (sensor == 7 && time == 30 ? 1 : 0);
  }
}
