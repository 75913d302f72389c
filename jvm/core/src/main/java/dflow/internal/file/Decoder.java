package dflow.internal.file;

import dflow.FormatException;
import dflow.internal.backend.Tensor;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;

/** Reads what an {@link Encoder} wrote. No field can be trusted until {@link #finish} returns. */
public final class Decoder {
  private static final long MAX_BYTES = (long) Tensor.MAX_SIZE * Float.BYTES;

  private final Format format;
  private final CheckedInputStream stream;

  /** Checks the tag and the version. */
  public Decoder(Format format, InputStream source) throws IOException {
    this.format = format;
    stream = new CheckedInputStream(source, new CRC32());
    if (!Arrays.equals(stream.readNBytes(format.tag.length), format.tag)) {
      throw new FormatException("It is not a dflow " + format.title + ".");
    }
    int version = count();
    if (version != format.version) {
      throw new FormatException(
          "It has format version %d, and this dflow reads %d. Upgrade dflow."
              .formatted(version, format.version));
    }
  }

  /** The next bytes. Memory grows only as they come, so a damaged size costs nothing. */
  public ByteBuffer bytes(long size) throws IOException {
    require(size >= 0 && size <= MAX_BYTES);
    byte[] bytes = stream.readNBytes((int) size);
    require(bytes.length == size);
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  /** A 32-bit integer that is not negative. */
  public int count() throws IOException {
    int value = bytes(Integer.BYTES).getInt();
    require(value >= 0);
    return value;
  }

  /** A 64-bit integer. */
  public long time() throws IOException {
    return bytes(Long.BYTES).getLong();
  }

  /** A string. */
  public String text() throws IOException {
    return bytes((long) count() * Character.BYTES).asCharBuffer().toString();
  }

  /** So many floats. */
  public float[] floats(long count) throws IOException {
    ByteBuffer bytes = bytes(count * Float.BYTES);
    float[] values = new float[(int) count];
    bytes.asFloatBuffer().get(values);
    // A state is checked when it is used, but a store trusts the values that it holds.
    for (int index = 0; format == Format.SNAPSHOT && index < values.length; index++) {
      require(Float.isFinite(values[index]));
    }
    return values;
  }

  /** Checks the checksum, and that nothing follows it. */
  public void finish() throws IOException {
    int expected = (int) stream.getChecksum().getValue();
    require(bytes(Integer.BYTES).getInt() == expected && stream.read() < 0);
  }

  /** Refuses what no encoder would have written. */
  public void require(boolean condition) {
    if (!condition) {
      throw new FormatException("It is truncated or damaged.");
    }
  }
}
