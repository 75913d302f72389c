import dflow.Model;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.ToDoubleFunction;

/** What the engines' benchmarks share: the events, the meter and the table. */
final class Race {
  /** EMPTY only forwards each event. Its time is the engine's, and is taken off the others'. */
  enum Contender {
    DFLOW,
    ONNX,
    EMPTY
  }

  /** Runs a job over all the events, and gives each output to {@link #tick}. */
  interface Job {
    void run(Contender contender) throws Exception;
  }

  private record Lap(double cpuMicros, double perSecond, double checksum) {}

  static final int INPUTS = 64;
  static final int HIDDEN = 128;
  static final int KEYS = 10_000;

  /** The events of a window, which has five for each key. The first of a job is not timed. */
  static final int WINDOW = 5 * KEYS;

  static final int EVENTS = Integer.getInteger("windows") * WINDOW;
  static final Path FOLDER = Path.of(System.getProperty("folder"));
  static final Model MODEL = Model.load(FOLDER.resolve("lstm.safetensors"));

  private static final int ROUNDS = Integer.getInteger("rounds");
  private static final float[][] VALUES = new float[997][INPUTS];

  private static volatile int ticks;
  private static long cpu;
  private static long start;
  private static long end;
  private static double checksum;

  static {
    Random random = new Random(0);
    for (float[] row : VALUES) {
      for (int column = 0; column < INPUTS; column++) {
        row[column] = (float) random.nextGaussian();
      }
    }
  }

  private Race() {}

  static long key(long event) {
    return event * 7919 % KEYS;
  }

  static float[] values(long event) {
    return VALUES[(int) (event % VALUES.length)];
  }

  static boolean finished() {
    return ticks == EVENTS;
  }

  /** Counts an output. One thread gives all those of a window. */
  static float[] tick(float[] output) {
    int position = ticks;
    checksum += output[0];
    if (position >= WINDOW && position % WINDOW == 0) {
      cpu -= ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    } else if (position % WINDOW == WINDOW - 1) {
      end = System.nanoTime();
      start = position < WINDOW ? end : start;
      cpu += position < WINDOW ? 0 : ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }
    ticks = position + 1;
    return output;
  }

  /** The contenders take turns, after one to warm up. This prints a row of their medians. */
  static void report(String title, Job job) throws Exception {
    Map<Contender, List<Lap>> laps = new EnumMap<>(Contender.class);
    for (int round = ROUNDS > 1 ? -1 : 0; round < ROUNDS; round++) {
      for (Contender contender : Contender.values()) {
        cpu = 0;
        checksum = 0;
        ticks = 0;
        job.run(contender);
        if (!finished()) {
          throw new IllegalStateException(contender + " gave " + ticks + " outputs.");
        }
        double timed = EVENTS - WINDOW;
        Lap lap = new Lap(cpu / 1e3 / timed, 1e9 * timed / (end - start), checksum);
        if (round >= 0) {
          laps.computeIfAbsent(contender, each -> new ArrayList<>()).add(lap);
        }
      }
    }
    List<Lap> ours = laps.get(Contender.DFLOW);
    List<Lap> theirs = laps.get(Contender.ONNX);
    if (!(Math.abs(ours.get(0).checksum - theirs.get(0).checksum) < 1e-6 * EVENTS)) {
      throw new IllegalStateException("The contenders disagree in " + title + ".");
    }
    double engine = median(laps.get(Contender.EMPTY), Lap::cpuMicros);
    double inside = median(ours, Lap::cpuMicros) - engine;
    double byHand = median(theirs, Lap::cpuMicros) - engine;
    double rate = median(ours, Lap::perSecond);
    double rateByHand = median(theirs, Lap::perSecond);
    System.out.printf(
        "| %s | %.1f | %.1f | %.2f | %,.0f | %,.0f | %.2f |%n",
        title, inside, byHand, byHand / inside, rate, rateByHand, rate / rateByHand);
  }

  private static double median(List<Lap> laps, ToDoubleFunction<Lap> figure) {
    return laps.stream().mapToDouble(figure).sorted().toArray()[laps.size() / 2];
  }
}
