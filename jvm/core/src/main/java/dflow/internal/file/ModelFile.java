package dflow.internal.file;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dflow.FormatException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** The contents of a model file whose version and digest hold. docs/file-format.md defines it. */
public record ModelFile(SortedMap<String, String> metadata, SortedMap<String, Array> arrays) {
  private static final String VERSION = "1";
  private static final String DIGEST = "dflow.digest";
  private static final String BLUEPRINT = "dflow.blueprint";
  private static final int MAX_BYTES = 2_000_000_000;

  /** The order of names in every stored form: that of their UTF-8 bytes. */
  public static final Comparator<String> BY_BYTES =
      Comparator.comparing(text -> text.getBytes(UTF_8), Arrays::compareUnsigned);

  /** A float32 tensor. */
  public record Array(List<Integer> shape, ByteBuffer bytes) {}

  private ModelFile() {
    this(new TreeMap<>(BY_BYTES), new TreeMap<>(BY_BYTES));
  }

  /** Refuses a file that would not fit in one array. */
  public static void checkSize(long bytes) {
    if (bytes > MAX_BYTES) {
      throw new FormatException("It is over the limit of 2 GB.");
    }
  }

  /** Reads and checks a whole file. */
  public static ModelFile read(InputStream stream) throws IOException {
    byte[] content = stream.readNBytes(MAX_BYTES + 1);
    checkSize(content.length);
    ModelFile file = new ModelFile();
    try {
      file.parse(ByteBuffer.wrap(content).order(ByteOrder.LITTLE_ENDIAN));
    } catch (FormatException error) {
      throw error;
    } catch (RuntimeException error) {
      throw new FormatException("It is truncated, damaged or not a safetensors file.", error);
    }
    if (!file.digest(file.metadata).equals(file.metadata.get(DIGEST))) {
      throw new FormatException("It is damaged: its contents do not match its digest.");
    }
    return file;
  }

  /** The blueprint's JSON. */
  public String blueprint() {
    return metadata.get(BLUEPRINT);
  }

  /** Whether the tensors include an optimizer's. */
  public boolean isCheckpoint() {
    return metadata.containsKey("dflow.checkpoint");
  }

  /** The digest of the blueprint and the tensors alone. */
  public String modelDigest() {
    return digest(metadata.subMap(BLUEPRINT, BLUEPRINT + "\0"));
  }

  /** A file with this blueprint, other values in its tensors, and no history. */
  public ModelFile retrained(Map<String, FloatBuffer> values) {
    ModelFile file = new ModelFile();
    file.metadata.putAll(
        Map.of("dflow.version", VERSION, BLUEPRINT, blueprint(), "dflow.history", "[]"));
    arrays.forEach(
        (name, array) -> {
          ByteBuffer bytes = Format.buffer(array.bytes.limit());
          bytes.asFloatBuffer().put(values.get(name).array());
          file.arrays.put(name, new Array(array.shape, bytes));
        });
    file.metadata.put(DIGEST, file.digest(file.metadata));
    return file;
  }

  /** Writes the file. */
  public void write(OutputStream stream) throws IOException {
    Map<String, Object> header = new LinkedHashMap<>(Map.of("__metadata__", metadata));
    int end = 0;
    for (Map.Entry<String, Array> entry : arrays.entrySet()) {
      List<Integer> range = List.of(end, end += entry.getValue().bytes.limit());
      header.put(
          entry.getKey(),
          new TreeMap<>(
              Map.of("dtype", "F32", "shape", entry.getValue().shape, "data_offsets", range)));
    }
    byte[] text = new Gson().toJson(header).getBytes(UTF_8);
    int padding = -text.length & 7; // Readers that map the file want its tensors aligned.
    stream.write(Format.buffer(Long.BYTES).putLong(text.length + padding).array());
    stream.write(text);
    stream.write(" ".repeat(padding).getBytes(UTF_8));
    for (Array array : arrays.values()) {
      stream.write(array.bytes.array(), array.bytes.arrayOffset(), array.bytes.limit());
    }
  }

  private void parse(ByteBuffer content) {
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

  private String digest(SortedMap<String, String> entries) {
    MessageDigest digest;
    try {
      digest = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException error) {
      throw new IllegalStateException("Every Java platform has SHA-256.", error);
    }
    entries.forEach(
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
      digest.update(Format.buffer(Long.BYTES).putLong(0, field.remaining()));
      digest.update(field);
    }
  }
}
