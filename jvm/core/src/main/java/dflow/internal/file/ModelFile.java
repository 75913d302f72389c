package dflow.internal.file;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dflow.FormatException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** The contents of a model file whose version and digest hold. docs/file-format.md defines it. */
public record ModelFile(SortedMap<String, String> metadata, SortedMap<String, Array> arrays) {
  private static final String VERSION = "1";
  private static final String DIGEST = "dflow.digest";
  private static final Comparator<String> BY_BYTES =
      Comparator.comparing(text -> text.getBytes(UTF_8), Arrays::compareUnsigned);

  /** A float32 tensor. */
  public record Array(List<Integer> shape, ByteBuffer bytes) {}

  /** Reads and checks a whole file. */
  public static ModelFile parse(byte[] content) {
    ModelFile file = new ModelFile(new TreeMap<>(BY_BYTES), new TreeMap<>(BY_BYTES));
    try {
      file.read(ByteBuffer.wrap(content).order(ByteOrder.LITTLE_ENDIAN));
    } catch (FormatException error) {
      throw error;
    } catch (RuntimeException error) {
      throw new FormatException("It is truncated, damaged or not a safetensors file.", error);
    }
    if (!file.digest().equals(file.metadata.get(DIGEST))) {
      throw new FormatException("It is damaged: its contents do not match its digest.");
    }
    return file;
  }

  private void read(ByteBuffer content) {
    int headerSize = Math.toIntExact(content.getLong());
    String text = UTF_8.decode(content.slice(Long.BYTES, headerSize)).toString();
    JsonObject header = JsonParser.parseString(text).getAsJsonObject();
    if (header.remove("__metadata__") instanceof JsonObject entries) {
      entries.asMap().forEach((key, value) -> metadata.put(key, value.getAsString()));
    }
    checkVersion();
    int dataStart = Long.BYTES + headerSize;
    int end = dataStart;
    for (Map.Entry<String, JsonElement> entry : header.entrySet()) {
      JsonObject tensor = entry.getValue().getAsJsonObject();
      List<Integer> range = integers(tensor.get("data_offsets"));
      List<Integer> shape = integers(tensor.get("shape"));
      int size = shape.stream().reduce(Float.BYTES, Math::multiplyExact);
      if (!tensor.get("dtype").getAsString().equals("F32") || range.get(1) - range.get(0) != size) {
        throw new FormatException("It is damaged: '" + entry.getKey() + "' is not whole float32.");
      }
      ByteBuffer bytes = content.slice(dataStart + range.get(0), size);
      arrays.put(entry.getKey(), new Array(shape, bytes.order(ByteOrder.LITTLE_ENDIAN)));
      end = Math.max(end, dataStart + range.get(1));
    }
    if (end != content.limit()) {
      throw new FormatException("It is damaged: other bytes follow its last tensor.");
    }
  }

  private void checkVersion() {
    String version = metadata.get("dflow.version");
    if (version == null) {
      throw new FormatException("It holds tensors but no blueprint. Write it with dflow's save.");
    }
    if (!version.equals(VERSION)) {
      throw new FormatException(
          "It has format version %s, and this dflow reads %s. Upgrade dflow."
              .formatted(version, VERSION));
    }
  }

  private static List<Integer> integers(JsonElement array) {
    return array.getAsJsonArray().asList().stream().map(JsonElement::getAsInt).toList();
  }

  private String digest() {
    MessageDigest digest;
    try {
      digest = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException error) {
      throw new IllegalStateException("Every Java platform has SHA-256.", error);
    }
    metadata.forEach(
        (key, value) -> {
          if (key.startsWith("dflow.") && !key.equals(DIGEST)) {
            add(digest, UTF_8.encode(key), UTF_8.encode(value));
          }
        });
    arrays.forEach(
        (name, array) -> {
          String shape = array.shape.stream().map(String::valueOf).collect(Collectors.joining(","));
          add(digest, UTF_8.encode(name), UTF_8.encode(shape), array.bytes.duplicate());
        });
    return HexFormat.of().formatHex(digest.digest());
  }

  private static void add(MessageDigest digest, ByteBuffer... fields) {
    for (ByteBuffer field : fields) {
      ByteBuffer size = ByteBuffer.allocate(Long.BYTES).order(ByteOrder.LITTLE_ENDIAN);
      digest.update(size.putLong(0, field.remaining()));
      digest.update(field);
    }
  }
}
