package dflow.internal.backend;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * How much more memory Linux can really give this process. The rule is memory.json, which Python
 * reads too, and which dflow/_base/memory.py explains.
 */
final class FreeMemory {
  private static final JsonObject RULE = rule();

  static final long GRAIN = RULE.get("grain").getAsLong();
  static final long MARGIN = RULE.get("margin").getAsLong();
  private static final long UNLIMITED = RULE.get("unlimited").getAsLong();

  private FreeMemory() {}

  private static JsonObject rule() {
    try (InputStream stream = FreeMemory.class.getResourceAsStream("memory.json")) {
      return JsonParser.parseString(new String(stream.readAllBytes(), ISO_8859_1))
          .getAsJsonObject();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** The least that any bound has free, which is vast where none applies, as on other systems. */
  static long bytes() {
    long free = UNLIMITED;
    for (JsonElement each : RULE.getAsJsonArray("bounds")) {
      JsonObject bound = each.getAsJsonObject();
      for (Path folder : folders(bound)) {
        try {
          if (sum(folder, bound.getAsJsonObject("total")) < UNLIMITED) {
            free = Math.min(free, sum(folder, bound.getAsJsonObject("free")));
          }
        } catch (IOException | NumberFormatException absent) {
          // A container may see only the top level, and a level with no limit may say "max".
        }
      }
    }
    return Math.max(free, 0);
  }

  private static List<Path> folders(JsonObject bound) {
    Path top = Path.of(bound.get("folder").getAsString());
    if (!bound.has("controller")) {
      return List.of(top);
    }
    List<Path> levels = new ArrayList<>();
    try {
      String line = "\\d+:" + bound.get("controller").getAsString() + ":/(.*)";
      Path level = top.resolve(find(line, read(Path.of(RULE.get("cgroups").getAsString()))));
      for (; level.startsWith(top); level = level.getParent()) {
        levels.add(level);
      }
    } catch (IOException | IllegalArgumentException absent) {
      // This version of cgroups is not in use.
    }
    return levels;
  }

  private static long sum(Path folder, JsonObject terms) throws IOException {
    long total = 0;
    for (String file : terms.keySet()) {
      String text = read(folder.resolve(file));
      for (Map.Entry<String, JsonElement> term : terms.getAsJsonObject(file).entrySet()) {
        long number = Long.parseLong(find(term.getKey() + " *(\\d+)", text));
        total += term.getValue().getAsLong() * number;
      }
    }
    return total;
  }

  private static String find(String pattern, String text) throws IOException {
    Matcher matcher = Pattern.compile("(?m)^" + pattern).matcher(text);
    if (!matcher.find()) {
      throw new IOException("No line starts with " + pattern);
    }
    return matcher.group(1);
  }

  private static String read(Path file) throws IOException {
    // Unlike a channel, this stream serves an interrupted thread too.
    try (InputStream stream = new FileInputStream(file.toFile())) {
      byte[] start = new byte[8192];
      return new String(start, 0, stream.readNBytes(start, 0, start.length), ISO_8859_1);
    }
  }
}
