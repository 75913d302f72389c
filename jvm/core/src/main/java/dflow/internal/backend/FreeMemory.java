package dflow.internal.backend;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.StringTokenizer;

/** How much more memory Linux can really give this process. Python's _memory has the same rule. */
public final class FreeMemory {
  /** What {@link #bytes} gives where nothing is known, as on other systems. */
  static final long UNLIMITED = 1L << 60;

  /** A version of cgroups: its folder, two of its files, and what starts memory.stat's keys. */
  private record Cgroups(String mount, String limit, String use, String key) {}

  /** By the controller's name in /proc/self/cgroup. */
  private static final Map<String, Cgroups> VERSIONS =
      Map.of(
          "",
          new Cgroups("sys/fs/cgroup", "memory.max", "memory.current", ""),
          "memory",
          new Cgroups(
              "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"));

  private static volatile Path root = Path.of("/");

  private FreeMemory() {}

  /** For tests: finds proc and sys in another folder. */
  public static void readFrom(String folder) {
    root = Path.of(folder);
  }

  /** The least of what the machine, and each cgroup that limits this process, has free. */
  static long bytes() {
    long free = UNLIMITED;
    try {
      Map<String, String> kilobytes = figures(root.resolve("proc/meminfo"));
      free = sum(kilobytes, "MemAvailable:", "SwapFree:") << 10;
      for (String line : read(root.resolve("proc/self/cgroup")).split("\n")) {
        String[] fields = line.split(":", 3);
        if (fields.length == 3 && VERSIONS.get(fields[1]) != null) {
          Cgroups version = VERSIONS.get(fields[1]);
          Path mount = root.resolve(version.mount);
          Path level = Path.of(mount + fields[2]);
          for (; level.startsWith(mount); level = level.getParent()) {
            free = Math.min(free, freeIn(level, version));
          }
        }
      }
    } catch (IOException | IllegalArgumentException unknown) {
      // What was found so far holds.
    }
    return Math.max(free, 0);
  }

  private static long freeIn(Path group, Cgroups version) {
    try {
      long limit = Long.parseLong(read(group.resolve(version.limit)));
      if (limit >= UNLIMITED) {
        return UNLIMITED;
      }
      Map<String, String> figures = figures(group.resolve("memory.stat"));
      long cached = sum(figures, version.key + "active_file", version.key + "inactive_file");
      return limit - Long.parseLong(read(group.resolve(version.use))) + cached;
    } catch (IOException | NumberFormatException absent) {
      // A container may see only the top level, and a level with no limit may say "max".
      return UNLIMITED;
    }
  }

  private static long sum(Map<String, String> figures, String one, String other) {
    return Long.parseLong(figures.get(one)) + Long.parseLong(figures.get(other));
  }

  private static Map<String, String> figures(Path file) throws IOException {
    Map<String, String> figures = new HashMap<>();
    for (String line : read(file).split("\n")) {
      StringTokenizer words = new StringTokenizer(line);
      if (words.countTokens() > 1) {
        figures.put(words.nextToken(), words.nextToken());
      }
    }
    return figures;
  }

  private static String read(Path file) throws IOException {
    // Unlike a channel, this stream serves an interrupted thread too.
    try (InputStream stream = new FileInputStream(file.toFile())) {
      byte[] start = new byte[8192];
      return new String(start, 0, stream.readNBytes(start, 0, start.length), ISO_8859_1).strip();
    }
  }
}
