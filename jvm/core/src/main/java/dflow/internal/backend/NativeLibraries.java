package dflow.internal.backend;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import dflow.SetupException;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFilePermissions;
import java.nio.file.attribute.UserPrincipal;
import java.util.concurrent.ThreadLocalRandom;

/** Settings that JavaCPP reads as it loads. Any that the program has made stay. */
public final class NativeLibraries {
  private static final String CACHE = "org.bytedeco.javacpp.cachedir";
  private static final String PROCESS_CAP = "org.bytedeco.javacpp.maxPhysicalBytes";
  private static final String FALLBACK_PREFIX = "dflow-cache-";

  private NativeLibraries() {}

  /** Comes before the first use of JavaCPP. */
  public static synchronized void prepare() {
    // JavaCPP would hold the whole process to four times the Java heap.
    if (System.getProperty(PROCESS_CAP) == null
        && System.getProperty("org.bytedeco.javacpp.maxphysicalbytes") == null) {
      System.setProperty(PROCESS_CAP, "0");
    }
    if (System.getProperty(CACHE) == null
        && System.getProperty("org.bytedeco.javacpp.cacheDir") == null) {
      Path home = inHome();
      System.setProperty(CACHE, (home == null ? inTemporaryFolder() : home).toString());
    }
  }

  /** JavaCPP's usual cache, or null unless this user owns it and can write to it. */
  private static Path inHome() {
    try {
      Path home = Path.of(System.getProperty("user.home"));
      if (!home.isAbsolute() || !Files.isDirectory(home)) {
        return null;
      }
      Path cache = Files.createDirectories(home.resolve(".javacpp/cache"));
      UserPrincipal user = ownerOfNewFiles(cache);
      boolean own = user.equals(Files.getOwner(cache.getParent(), NOFOLLOW_LINKS));
      return own && user.equals(Files.getOwner(cache)) ? cache : null;
    } catch (IOException | InvalidPathException unusable) {
      return null;
    }
  }

  /**
   * A private folder with a random name, which later processes find again. JavaCPP's own choice has
   * a fixed name, under which another user could have put libraries.
   */
  private static Path inTemporaryFolder() {
    String temporary = System.getProperty("java.io.tmpdir");
    try {
      Path parent = Path.of(temporary).toAbsolutePath();
      UserPrincipal user = ownerOfNewFiles(parent);
      try (DirectoryStream<Path> found = Files.newDirectoryStream(parent, FALLBACK_PREFIX + "*")) {
        for (Path folder : found) {
          if (isPrivate(folder, user)) {
            return folder;
          }
        }
      }
      return Files.createTempDirectory(parent, FALLBACK_PREFIX);
    } catch (IOException | InvalidPathException error) {
      throw new SetupException(
          ("dflow needs a folder to unpack its native libraries into, and can write to neither %s"
                  + " nor %s. In Python, name one with TMPDIR; in Java, with -D%s.")
              .formatted(System.getProperty("user.home"), temporary, CACHE),
          error);
    }
  }

  private static boolean isPrivate(Path folder, UserPrincipal user) {
    PosixFileAttributeView view =
        Files.getFileAttributeView(folder, PosixFileAttributeView.class, NOFOLLOW_LINKS);
    try {
      return Files.isDirectory(folder, NOFOLLOW_LINKS)
          && user.equals(Files.getOwner(folder, NOFOLLOW_LINKS))
          && (view == null
              || PosixFilePermissions.toString(view.readAttributes().permissions())
                  .equals("rwx------"));
    } catch (IOException gone) {
      return false;
    }
  }

  /** This user, who may have no name. It fails for a folder that cannot be written to. */
  private static UserPrincipal ownerOfNewFiles(Path folder) throws IOException {
    // Unlike createTempFile, this starts no SecureRandom, which would slow every start.
    Path probe =
        Files.createFile(folder.resolve(".dflow" + ThreadLocalRandom.current().nextLong()));
    try {
      return Files.getOwner(probe);
    } finally {
      Files.delete(probe);
    }
  }
}
