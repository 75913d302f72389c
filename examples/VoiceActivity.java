import dflow.Batch;
import dflow.KeyedStreams;
import dflow.Model;
import dflow.Scope;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import javax.sound.sampled.AudioFormat;
import javax.sound.sampled.AudioInputStream;
import javax.sound.sampled.AudioSystem;
import javax.sound.sampled.UnsupportedAudioFileException;

/**
 * Follows many calls at once with Silero's voice detector, and prints when speech starts or stops.
 */
public final class VoiceActivity {
  private static final AudioFormat FORMAT = new AudioFormat(16_000, 16, 1, true, false);

  /** The samples that a frame adds, and those that it repeats from the frame before. */
  private static final int FRESH = 512;

  private static final int REPEATED = 64;

  private static final class Call {
    private final String name;
    private final AudioInputStream sound;
    private final float[] frame = new float[REPEATED + FRESH];
    private boolean speaking;

    Call(String name) throws IOException, UnsupportedAudioFileException {
      this.name = name;
      sound =
          AudioSystem.getAudioInputStream(FORMAT, AudioSystem.getAudioInputStream(new File(name)));
    }

    /** Reads the next frame, if there is a whole one. */
    boolean advance() throws IOException {
      ByteBuffer bytes =
          ByteBuffer.wrap(sound.readNBytes(2 * FRESH)).order(ByteOrder.LITTLE_ENDIAN);
      if (bytes.remaining() < 2 * FRESH) {
        sound.close();
        return false;
      }
      System.arraycopy(frame, FRESH, frame, 0, REPEATED);
      for (int at = REPEATED; at < frame.length; at++) {
        frame[at] = bytes.getShort() / 32_768f;
      }
      return true;
    }

    /** The two thresholds keep it from flickering. */
    void hear(float probability, double seconds) {
      if (speaking != probability > (speaking ? 0.35 : 0.5)) {
        speaking = !speaking;
        System.out.printf(
            Locale.ROOT, "%.3f %s %s%n", seconds, speaking ? "starts" : "stops", name);
      }
    }
  }

  private VoiceActivity() {}

  /** The arguments are the imported model's file, and a WAV file that stands in for each call. */
  public static void main(String[] arguments) throws IOException, UnsupportedAudioFileException {
    List<Call> calls = new ArrayList<>();
    for (String name : Arrays.stream(arguments).skip(1).distinct().toList()) {
      calls.add(new Call(name));
    }
    try (Scope scope = Scope.cpu()) {
      KeyedStreams streams = scope.compile(Model.load(Path.of(arguments[0]))).keyedStreams(100_000);
      for (long samples = 0; ; samples += FRESH) {
        for (var each = calls.iterator(); each.hasNext(); ) {
          if (!each.next().advance()) {
            each.remove();
          }
        }
        if (calls.isEmpty()) {
          return;
        }
        Batch frames =
            Batch.vectors(calls.stream().map(call -> call.frame).toArray(float[][]::new));
        float[] speech =
            streams.step(calls.stream().map(call -> call.name).toList(), frames).toFlat();
        for (int row = 0; row < speech.length; row++) {
          calls.get(row).hear(speech[row], samples / (double) FORMAT.getSampleRate());
        }
      }
    }
  }
}
