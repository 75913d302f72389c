package dflow.internal.file;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** The binary forms, each a tag, a version, fields and a CRC-32. docs/file-format.md has them. */
public enum Format {
  STATE("DFST", 1, "state"),
  SNAPSHOT("DFKS", 1, "snapshot of keyed streams");

  final byte[] tag;
  final int version;
  final String title;

  Format(String tag, int version, String title) {
    this.tag = tag.getBytes(US_ASCII);
    this.version = version;
    this.title = title;
  }

  static ByteBuffer buffer(int size) {
    return ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
  }
}
