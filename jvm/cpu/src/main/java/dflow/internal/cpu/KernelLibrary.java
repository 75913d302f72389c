package dflow.internal.cpu;

import dflow.FileException;
import dflow.SetupException;
import dflow.internal.file.Storage;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.zip.CRC32;
import org.bytedeco.javacpp.Loader;

/** Finds this platform's build of the C kernels in a dflow-native jar, and loads it. */
final class KernelLibrary {
  private static final List<String> PLATFORMS =
      List.of("linux-x86_64", "linux-arm64", "macosx-arm64", "windows-x86_64");
  private static final String FILE = System.mapLibraryName("dflow");
  private static final String COPY = "copy-";

  /** A copy as old as this is not about to be loaded by another process. */
  private static final long STALE_MILLIS = 3_600_000;

  private KernelLibrary() {}

  /** The library on the class path. If it is not there, the error says how to get it. */
  static URL find() {
    String platform = Loader.getPlatform();
    URL found = KernelLibrary.class.getResource("/dflow/internal/native/" + platform + "/" + FILE);
    if (found != null) {
      return found;
    }
    if (!PLATFORMS.contains(platform)) {
      throw new SetupException(
          "dflow has no native code for " + platform + ". It runs on " + PLATFORMS + ".", null);
    }
    throw new SetupException(
        "The class path lacks dflow's native code for "
            + platform
            + ". Build the program with `mvn -Ddflow.platform="
            + platform
            + "`, or add the dependency dflow:dflow-platform, of type pom, to get every platform's."
            + " If the jars came from pip, take them from an installation on this platform.",
        null);
  }

  /** Loads the library for this class loader. */
  static void load() {
    try (InputStream resource = find().openStream()) {
      byte[] content = resource.readAllBytes();
      Path library = unpack(content);
      try {
        System.load(library.toString());
      } catch (UnsatisfiedLinkError error) {
        if (!String.valueOf(error.getMessage()).contains("another classloader")) {
          throw error;
        }
        loadCopy(library.getParent(), content);
      }
    } catch (IOException | FileException error) {
      throw new UnsatisfiedLinkError(error.toString());
    }
  }

  /** Puts the library beside oneDNN's, in a folder that is named after its contents. */
  private static Path unpack(byte[] content) throws IOException {
    CRC32 checksum = new CRC32();
    checksum.update(content);
    Path folder = Loader.getCacheDir().toPath().resolve("dflow-" + checksum.getValue());
    Path library = Files.createDirectories(folder).resolve(FILE).toAbsolutePath();
    if (library.toFile().length() != content.length) {
      Storage.write(library, stream -> stream.write(content));
    }
    return library;
  }

  /** A JVM gives a file to only one class loader, so each of the others loads a passing copy. */
  private static void loadCopy(Path folder, byte[] content) throws IOException {
    removeStaleCopies(folder);
    Path copy = Files.createTempFile(folder, COPY, "-" + FILE);
    try {
      System.load(Files.write(copy, content).toString());
    } finally {
      copy.toFile().delete();
    }
  }

  /** Windows does not delete a library that is in use, so its copies wait for a later load. */
  private static void removeStaleCopies(Path folder) {
    File[] copies = folder.toFile().listFiles((parent, name) -> name.startsWith(COPY));
    for (File copy : copies == null ? new File[0] : copies) {
      if (System.currentTimeMillis() - copy.lastModified() > STALE_MILLIS) {
        copy.delete();
      }
    }
  }
}
