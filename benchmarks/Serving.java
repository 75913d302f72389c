import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import dflow.Batch;
import dflow.KeyedStreams;
import dflow.Model;
import dflow.Network;
import dflow.Scope;
import dflow.State;
import dflow.Step;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;

/** Times streams from Java, beside ONNX Runtime's Java API. serving.py makes the models. */
public final class Serving {
  private static final int INPUTS = 64;
  private static final int HIDDEN = 128;
  private static final int KEYS = 10_000;
  private static final int STEPS = 10_000;
  private static final int ROUNDS = 7;
  private static final long WARM_UP_NANOS = 15_000_000_000L;
  private static final int[] BATCHES = {50, 250, 1000};
  private static final int CORES = Runtime.getRuntime().availableProcessors();
  private static final int[] THREADS = IntStream.of(1, CORES).distinct().toArray();
  private static final OrtEnvironment ONNX = OrtEnvironment.getEnvironment();

  /** Takes an event for each key, and gives their outputs. A single stream ignores the keys. */
  private interface Server {
    float[] serve(List<String> keys, float[] events) throws OrtException;
  }

  /** One set-up of one library, and the nanoseconds of each of its timed calls. */
  private record Contender(String library, int threads, int rows, Server server, List<Long> times) {
    Contender(String library, int threads, int rows, Server server) {
      this(library, threads, rows, server, new ArrayList<>());
    }

    double micros(double quantile) {
      return times.stream()
              .sorted()
              .skip((long) (quantile * times.size()))
              .findFirst()
              .orElseThrow()
          / 1e3;
    }

    double eventsPerSecond() {
      return 1e9 * rows * times.size() / times.stream().mapToLong(time -> time).sum();
    }
  }

  /** Tensors for a batch of one size, made once over direct buffers, and pinned as outputs. */
  private static final class Tensors {
    final Map<String, FloatBuffer> buffers = new HashMap<>();
    final Map<String, OnnxTensor> byName = new HashMap<>();

    Tensors(List<String> entries, int rows) throws OrtException {
      add("x", rows, INPUTS);
      for (String entry : entries) {
        add(entry, rows, HIDDEN);
        add("next_" + entry, rows, HIDDEN);
      }
    }

    private void add(String name, int rows, int width) throws OrtException {
      ByteBuffer bytes = ByteBuffer.allocateDirect(rows * width * Float.BYTES);
      buffers.put(name, bytes.order(ByteOrder.nativeOrder()).asFloatBuffer());
      byName.put(
          name, OnnxTensor.createTensor(ONNX, buffers.get(name), new long[] {1, rows, width}));
    }
  }

  /** ONNX Runtime at its best: nothing native is allocated in a call, and nothing is checked. */
  private static final class Onnx implements Server {
    private final OrtSession session;
    private final FloatBuffer x;
    private final FloatBuffer[] first;
    private final FloatBuffer[] last;
    private final Map<String, OnnxTensor> inputs;
    private final Map<String, OnnxTensor> outputs = new HashMap<>();
    private final Map<String, float[]> states = new HashMap<>();

    Onnx(Path model, int threads, int rows) throws OrtException {
      OrtSession.SessionOptions options = new OrtSession.SessionOptions();
      options.setIntraOpNumThreads(threads);
      session = ONNX.createSession(model.toString(), options);
      List<String> entries = List.of("h", "c").subList(0, (int) session.getNumOutputs());
      Tensors tensors = new Tensors(entries, rows);
      x = tensors.buffers.get("x");
      first = entries.stream().map(tensors.buffers::get).toArray(FloatBuffer[]::new);
      last =
          entries.stream()
              .map(entry -> tensors.buffers.get("next_" + entry))
              .toArray(FloatBuffer[]::new);
      inputs = tensors.byName;
      entries.forEach(entry -> outputs.put("next_" + entry, inputs.remove("next_" + entry)));
    }

    @Override
    public float[] serve(List<String> keys, float[] events) throws OrtException {
      float[][] own = new float[keys.size()][];
      for (int row = 0; row < own.length; row++) {
        own[row] = states.computeIfAbsent(keys.get(row), key -> new float[first.length * HIDDEN]);
        for (int entry = 0; entry < first.length; entry++) {
          first[entry].put(row * HIDDEN, own[row], entry * HIDDEN, HIDDEN);
        }
      }
      float[] y = run(events);
      for (int row = 0; row < own.length; row++) {
        for (int entry = 0; entry < last.length; entry++) {
          last[entry].get(row * HIDDEN, own[row], entry * HIDDEN, HIDDEN);
        }
      }
      return y;
    }

    /** One stream, whose state stays in the buffers. */
    float[] step(List<String> unused, float[] event) throws OrtException {
      float[] y = run(event);
      for (int entry = 0; entry < last.length; entry++) {
        first[entry].put(0, last[entry], 0, HIDDEN);
      }
      return y;
    }

    private float[] run(float[] events) throws OrtException {
      x.put(0, events);
      session.run(inputs, outputs).close();
      float[] y = new float[last[0].capacity()];
      last[0].get(0, y);
      return y;
    }
  }

  private Serving() {}

  /** Takes the folder of the models. */
  public static void main(String[] arguments) throws OrtException, InterruptedException {
    System.out.printf(
        "Java %s, ONNX Runtime %s, %d cores%n",
        Runtime.version().feature(), ONNX.getVersion(), CORES);
    Path folder = Path.of(arguments[0]);
    System.out.println(
        "\n| cell | quantile | dflow, µs | ONNX Runtime, µs | ratio |\n|---|---|---|---|---|");
    for (String cell : List.of("lstm", "gru")) {
      List<Contender> contenders = compete(folder, cell, false);
      for (double quantile : new double[] {0.5, 0.99}) {
        Comparator<Contender> order = Comparator.comparingDouble(each -> each.micros(quantile));
        double ours = best(contenders, "dflow", order).micros(quantile);
        double theirs = best(contenders, "onnx", order).micros(quantile);
        System.out.printf(
            "| %s | %s | %.1f | %.1f | %.2f |%n", cell, quantile, ours, theirs, theirs / ours);
      }
    }
    System.out.println(
        "\n| cell | dflow, events/s | ONNX Runtime, events/s | ratio |\n|---|---|---|---|");
    for (String cell : List.of("lstm", "gru")) {
      List<Contender> contenders = compete(folder, cell, true);
      Comparator<Contender> order = Comparator.comparingDouble(each -> -each.eventsPerSecond());
      Contender ours = best(contenders, "dflow", order);
      Contender theirs = best(contenders, "onnx", order);
      System.out.printf(
          "| %s | %s | %s | %.2f |%n",
          cell,
          describe(ours),
          describe(theirs),
          ours.eventsPerSecond() / theirs.eventsPerSecond());
    }
  }

  /** Every set-up takes turns on the same events, and must give the same last output. */
  private static List<Contender> compete(Path folder, String cell, boolean keyed)
      throws OrtException, InterruptedException {
    Model model = Model.load(folder.resolve(cell + ".safetensors"));
    List<Contender> contenders = new ArrayList<>();
    for (int threads : THREADS) {
      Network network = Scope.cpu(threads).compile(model);
      for (int rows : keyed ? BATCHES : new int[] {1}) {
        Onnx onnx = new Onnx(folder.resolve(cell + ".onnx"), threads, rows);
        contenders.add(
            new Contender("dflow", threads, rows, keyed ? keyed(network) : single(network)));
        contenders.add(new Contender("onnx", threads, rows, keyed ? onnx : onnx::step));
      }
    }
    Random random = new Random(0);
    List<String> keys =
        new ArrayList<>(IntStream.range(0, KEYS).mapToObj(key -> "key " + key).toList());
    float[] events = new float[STEPS * INPUTS];
    IntStream.range(0, events.length)
        .forEach(index -> events[index] = (float) random.nextGaussian());
    long warm = System.nanoTime() + WARM_UP_NANOS;
    for (int round = 0; round < ROUNDS; ) {
      boolean timed = System.nanoTime() > warm;
      round += timed ? 1 : 0;
      Collections.shuffle(keys, random);
      float[] expected = null;
      for (Contender contender : contenders) {
        Thread.sleep(timed ? 60 : 0); // Thread pools spin for a while after their work.
        float[] y = turn(contender, keys, events, timed);
        expected = expected == null ? y : expected;
        for (int index = 0; index < HIDDEN; index++) {
          if (!(Math.abs(y[index] - expected[index]) < 1e-5)) {
            throw new IllegalStateException("The contenders disagree on " + cell + ".");
          }
        }
      }
    }
    return contenders;
  }

  private static float[] turn(Contender contender, List<String> keys, float[] events, boolean timed)
      throws OrtException {
    float[] y = null;
    for (int first = 0, rows = contender.rows; first < STEPS; first += rows) {
      List<String> some = keys.subList(first, first + rows);
      float[] x = Arrays.copyOfRange(events, first * INPUTS, (first + rows) * INPUTS);
      long start = System.nanoTime();
      y = contender.server.serve(some, x);
      long nanos = System.nanoTime() - start;
      if (timed) {
        contender.times.add(nanos);
      }
    }
    return Arrays.copyOfRange(y, y.length - HIDDEN, y.length);
  }

  private static Server single(Network network) {
    State[] state = {network.model().initialState()};
    return (unused, event) -> {
      Step next = network.step(event, state[0]);
      state[0] = next.state();
      return next.output();
    };
  }

  private static Server keyed(Network network) {
    KeyedStreams streams = network.keyedStreams(KEYS);
    return (keys, events) -> streams.step(keys, Batch.flat(events, INPUTS)).toFlat();
  }

  private static Contender best(List<Contender> all, String library, Comparator<Contender> order) {
    return all.stream().filter(each -> each.library.equals(library)).min(order).orElseThrow();
  }

  private static String describe(Contender contender) {
    return "%,.0f (%d a call, %d threads)"
        .formatted(contender.eventsPerSecond(), contender.rows, contender.threads);
  }
}
