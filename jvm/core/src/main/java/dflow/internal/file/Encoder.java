package dflow.internal.file;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.zip.CRC32;
import java.util.zip.CheckedOutputStream;

/** Writes the fields of a {@link Format}. */
public final class Encoder {
  private final CheckedOutputStream stream;

  /** Writes the tag and the version. */
  public Encoder(Format format, OutputStream sink) throws IOException {
    stream = new CheckedOutputStream(sink, new CRC32());
    bytes(format.tag);
    count(format.version);
  }

  /** Bytes whose number the reader knows. */
  public void bytes(byte[] bytes) throws IOException {
    stream.write(bytes);
  }

  /** A 32-bit integer. */
  public void count(int value) throws IOException {
    bytes(Format.buffer(Integer.BYTES).putInt(value).array());
  }

  /** A 64-bit integer. */
  public void time(long millis) throws IOException {
    bytes(Format.buffer(Long.BYTES).putLong(millis).array());
  }

  /** A count of UTF-16 units, and those. Unlike UTF-8, they hold any Java string. */
  public void text(String text) throws IOException {
    count(text.length());
    ByteBuffer bytes = Format.buffer(text.length() * Character.BYTES);
    bytes.asCharBuffer().put(text);
    bytes(bytes.array());
  }

  /** Floats whose number the reader knows. */
  public void floats(float[] values) throws IOException {
    ByteBuffer bytes = Format.buffer(values.length * Float.BYTES);
    bytes.asFloatBuffer().put(values);
    bytes(bytes.array());
  }

  /** Writes the checksum. */
  public void finish() throws IOException {
    count((int) stream.getChecksum().getValue());
  }
}
