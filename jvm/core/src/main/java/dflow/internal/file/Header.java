package dflow.internal.file;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import dflow.FormatException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.CharacterCodingException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** The start of a safetensors file, which says what the rest holds. */
final class Header {
  private static final int MAX_BYTES = 100_000_000;

  /** An escape in JSON. The group is half a surrogate pair, which other readers refuse. */
  private static final Pattern ESCAPE =
      Pattern.compile("(?i)\\\\(?:ud[89ab]..\\\\ud[c-f]|(ud[89a-f])|.)");

  /** A float32 tensor, and where it lies among the data. */
  record Entry(String name, List<Integer> shape, long start, long end) {}

  private final JsonObject json;

  /** Reads the header and no more. */
  Header(InputStream stream) throws IOException {
    long size = bytes(stream, Long.BYTES).getLong();
    require(size >= 0 && size <= MAX_BYTES);
    try {
      String text = UTF_8.newDecoder().decode(bytes(stream, size)).toString();
      require(ESCAPE.matcher(text).results().allMatch(escape -> escape.start(1) < 0));
      JsonElement parsed = Json.parse(text);
      require(parsed.isJsonObject());
      json = parsed.getAsJsonObject();
    } catch (JsonParseException | CharacterCodingException error) {
      throw damage();
    }
  }

  /** The next bytes. Memory grows only as they come, so a false size costs nothing. */
  static ByteBuffer bytes(InputStream stream, long size) throws IOException {
    byte[] bytes = stream.readNBytes((int) size);
    require(bytes.length == size);
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  Map<String, String> metadata() {
    Map<String, String> metadata = new HashMap<>();
    if (json.get("__metadata__") instanceof JsonObject entries) {
      require(Json.isObject(entries, Json::isText));
      entries.asMap().forEach((key, value) -> metadata.put(key, value.getAsString()));
    }
    return metadata;
  }

  /** In the order of their data, which has no gap and no overlap. */
  List<Entry> tensors() {
    List<Entry> entries = new ArrayList<>();
    json.asMap()
        .forEach(
            (name, tensor) -> {
              if (!name.equals("__metadata__")) {
                require(tensor.isJsonObject());
                entries.add(entry(name, tensor.getAsJsonObject()));
              }
            });
    entries.sort(Comparator.comparingLong(Entry::start).thenComparingLong(Entry::end));
    long end = 0;
    for (Entry entry : entries) {
      require(entry.start == end);
      end = entry.end;
    }
    ModelFile.checkSize(end);
    return entries;
  }

  private static Entry entry(String name, JsonObject tensor) {
    require(Json.isText(tensor.get("dtype")));
    List<Long> range = wholes(tensor.get("data_offsets"), Long.MAX_VALUE);
    List<Integer> shape =
        wholes(tensor.get("shape"), Integer.MAX_VALUE).stream().map(Long::intValue).toList();
    if (!tensor.get("dtype").getAsString().equals("F32")) {
      throw new FormatException("It is damaged: '" + name + "' is not float32.");
    }
    double size = Float.BYTES;
    for (int extent : shape) {
      size *= extent;
    }
    require(range.size() == 2 && range.get(1) - range.get(0) == size);
    return new Entry(name, shape, range.get(0), range.get(1));
  }

  private static List<Long> wholes(JsonElement list, long most) {
    require(Json.isList(list, item -> Json.isWhole(item, 0, most)));
    return list.getAsJsonArray().asList().stream().map(JsonElement::getAsLong).toList();
  }

  private static void require(boolean condition) {
    if (!condition) {
      throw damage();
    }
  }

  private static FormatException damage() {
    return new FormatException("It is truncated, damaged or not a safetensors file.");
  }
}
