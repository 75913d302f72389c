package dflow.internal.file;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonParseException;
import dflow.FormatException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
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
  private static final List<String> VERSIONS = List.of("1", "2");
  private static final String VERSION = "dflow.version";
  private static final String DIGEST = "dflow.digest";
  private static final String BLUEPRINT = "dflow.blueprint";
  private static final String HISTORY = "dflow.history";
  private static final String SCHEMA = "dflow.schema";
  private static final int MAX_BYTES = 2_000_000_000;

  /** The order of names in every stored form: that of their UTF-8 bytes. */
  public static final Comparator<String> BY_BYTES =
      Comparator.comparing(text -> text.getBytes(UTF_8), Arrays::compareUnsigned);

  /** A float32 tensor. */
  public record Array(List<Integer> shape, ByteBuffer bytes) {}

  private ModelFile() {
    this(new TreeMap<>(BY_BYTES), new TreeMap<>(BY_BYTES));
  }

  /** Refuses a file past the limit. */
  public static void checkSize(long bytes) {
    if (bytes > MAX_BYTES) {
      throw new FormatException("It is over the limit of 2 GB.");
    }
  }

  /** Reads and checks a whole file. */
  public static ModelFile read(InputStream stream) throws IOException {
    Header header = new Header(stream);
    ModelFile file = new ModelFile();
    file.metadata.putAll(header.metadata());
    file.checkVersion();
    for (Header.Entry entry : header.tensors()) {
      ByteBuffer bytes = Header.bytes(stream, entry.end() - entry.start());
      file.arrays.put(entry.name(), new Array(entry.shape(), bytes));
    }
    if (stream.read() >= 0) {
      throw new FormatException("It is damaged: other bytes follow its last tensor.");
    }
    if (!file.digest(file.metadata).equals(file.metadata.get(DIGEST))) {
      throw new FormatException("It is damaged: its contents do not match its digest.");
    }
    if (!isHistory(file.metadata.getOrDefault(HISTORY, ""))) {
      throw new FormatException("Its history is not a list of figures by name.");
    }
    file.columns("inputs");
    file.columns("targets");
    file.arrays.forEach(ModelFile::checkFinite);
    return file;
  }

  /** The blueprint's JSON. */
  public String blueprint() {
    return metadata.get(BLUEPRINT);
  }

  /** The JSON of what it remembers of its data and its training. */
  public String schema() {
    return metadata.getOrDefault(SCHEMA, "{\"inputs\":{},\"targets\":{}}");
  }

  /** The columns that it was fitted on, of its "inputs" or "targets", by input or output. */
  public Map<String, List<String>> columns(String side) {
    Map<String, List<String>> columns = new LinkedHashMap<>();
    try {
      JsonElement schema = Json.parse(schema());
      for (var entry : schema.getAsJsonObject().get(side).getAsJsonObject().entrySet()) {
        JsonElement each = entry.getValue();
        List<JsonElement> names =
            each.isJsonArray() ? each.getAsJsonArray().asList() : List.of(each);
        columns.put(entry.getKey(), names.stream().map(JsonElement::getAsString).toList());
      }
    } catch (RuntimeException error) {
      throw new FormatException("Its schema does not list columns by name.");
    }
    return columns;
  }

  /** Whether the tensors include an optimizer's. */
  public boolean isCheckpoint() {
    return metadata.containsKey("dflow.checkpoint");
  }

  /** The digest of the blueprint and the tensors alone. */
  public String modelDigest() {
    return digest(metadata.subMap(BLUEPRINT, BLUEPRINT + "\0"));
  }

  /** A file with this blueprint and schema, other values in its tensors, and no history. */
  public ModelFile retrained(Map<String, FloatBuffer> values) {
    ModelFile file = new ModelFile();
    file.metadata.putAll(
        Map.of(VERSION, metadata.get(VERSION), BLUEPRINT, blueprint(), HISTORY, "[]"));
    file.metadata.putAll(metadata.subMap(SCHEMA, SCHEMA + "\0"));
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

  private static boolean isHistory(String text) {
    try {
      // Python writes a figure that is not finite as a word, which JSON lacks.
      JsonElement records = Json.parse(text.replace("NaN", "0 ").replace("Infinity", "0 "));
      return Json.isList(records, record -> Json.isObject(record, Json::isNumber));
    } catch (JsonParseException error) {
      return false;
    }
  }

  private static void checkFinite(String name, Array array) {
    FloatBuffer values = array.bytes.asFloatBuffer();
    for (int index = 0; index < values.limit(); index++) {
      if (!Float.isFinite(values.get(index))) {
        throw new FormatException("Parameter '" + name + "' holds a value that is not finite.");
      }
    }
  }

  private void checkVersion() {
    String version = metadata.get(VERSION);
    if (version == null) {
      throw new FormatException("It holds tensors but no blueprint. Write it with dflow's save.");
    }
    if (!VERSIONS.contains(version)) {
      throw new FormatException(
          "It has format version %s, and this dflow reads up to %s. Upgrade dflow."
              .formatted(version, VERSIONS.get(VERSIONS.size() - 1)));
    }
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
