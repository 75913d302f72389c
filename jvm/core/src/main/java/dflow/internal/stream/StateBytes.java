package dflow.internal.stream;

import dflow.FormatException;
import dflow.OtherModel;
import dflow.internal.Arguments;
import dflow.internal.file.Decoder;
import dflow.internal.file.Encoder;
import dflow.internal.file.Format;
import dflow.internal.file.ModelFile;
import dflow.internal.file.Storage;
import dflow.internal.graph.Grammar;
import dflow.internal.graph.Program.StateEntry;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.zip.CRC32;

/**
 * The byte form of states. An instance is for single streams of one model, whose forms all begin
 * alike, so that an engine need not parse one for every event.
 */
public final class StateBytes {
  /** What the bytes hold. */
  public record Content(StateLayout layout, int rows, float[] values) {}

  private final StateLayout layout;
  private final OtherModel otherModel;
  private final int size;

  /** The form of a state of zeros. */
  private final byte[] blank;

  /** The number of bytes before the values. */
  private final int head;

  StateBytes(StateLayout layout, OtherModel otherModel) {
    this.layout = layout;
    this.otherModel = otherModel;
    size = layout.size();
    blank = encode(new Content(layout, size == 0 ? 0 : 1, new float[size]));
    head = blank.length - size * Float.BYTES - Integer.BYTES;
  }

  /** The form of any state. */
  public static byte[] encode(Content state) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    Storage.write(
        "the state",
        bytes,
        stream -> {
          Encoder encoder = new Encoder(Format.STATE, stream);
          state.layout.write(encoder);
          encoder.count(state.rows);
          encoder.floats(state.values);
          encoder.finish();
        });
    return bytes.toByteArray();
  }

  /** Reads the form of any state, which fills the array from {@code start} on. */
  public static Content decode(byte[] bytes, int start) {
    return Storage.read(
        "the state",
        new ByteArrayInputStream(bytes, start, bytes.length),
        stream -> {
          Decoder decoder = new Decoder(Format.STATE, stream);
          StateLayout layout = StateLayout.read(decoder);
          String previous = "";
          for (StateEntry entry : layout.entries()) {
            decoder.require(Grammar.isPrintable(entry.name()));
            decoder.require(ModelFile.BY_BYTES.compare(previous, entry.name()) < 0);
            previous = entry.name();
          }
          int rows = decoder.count();
          float[] values = decoder.floats((long) rows * layout.size());
          decoder.finish();
          return new Content(layout, rows, values);
        });
  }

  /** The form of some values, or of zeros for null, after {@code start} bytes of room. */
  byte[] write(float[] values, int start) {
    byte[] bytes = new byte[start + blank.length];
    System.arraycopy(blank, 0, bytes, start, head);
    ByteBuffer buffer = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    if (values != null) {
      buffer.position(start + head).asFloatBuffer().put(values);
    }
    buffer.putInt(bytes.length - Integer.BYTES, checksum(bytes, start));
    return bytes;
  }

  /** The values to go on from, or null to start afresh. */
  float[] read(byte[] bytes, int start) {
    ByteBuffer buffer = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    if (bytes.length == start + blank.length
        && Arrays.equals(bytes, start, start + head, blank, 0, head)
        && buffer.getInt(bytes.length - Integer.BYTES) == checksum(bytes, start)) {
      float[] values = new float[size];
      buffer.position(start + head).asFloatBuffer().get(values);
      return values;
    }
    Content stored = decode(bytes, start);
    if (!layout.continues(stored.layout, otherModel, "checkpoint")) {
      return null;
    }
    if (stored.values.length != size || Arguments.firstNotFinite(stored.values) >= 0) {
      throw new FormatException("Cannot load the state. It is not that of one stream.");
    }
    return stored.values;
  }

  private static int checksum(byte[] bytes, int start) {
    CRC32 checksum = new CRC32();
    checksum.update(bytes, start, bytes.length - start - Integer.BYTES);
    return (int) checksum.getValue();
  }
}
