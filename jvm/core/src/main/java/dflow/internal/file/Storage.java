package dflow.internal.file;

import static dflow.internal.Arguments.given;
import static java.nio.file.StandardOpenOption.CREATE_NEW;
import static java.nio.file.StandardOpenOption.WRITE;

import dflow.DflowException;
import dflow.FileException;
import dflow.FormatException;
import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFileAttributeView;
import java.util.UUID;

/** Reads and writes files and streams, with errors that name them. */
public final class Storage {
  /** Makes a value from a stream. */
  public interface Reader<T> {
    /** Throws a {@link FormatException} whose message calls the source "it". */
    T read(InputStream stream) throws IOException;
  }

  /** Puts a value in a stream. */
  public interface Writer {
    /** Leaves the stream open. */
    void write(OutputStream stream) throws IOException;
  }

  private Storage() {}

  /** Reads a file. */
  public static <T> T read(Path path, Reader<T> reader) {
    try (InputStream stream = new BufferedInputStream(Files.newInputStream(given("path", path)))) {
      return read(path.toString(), stream, reader);
    } catch (IOException error) {
      throw failure("read", path, error);
    }
  }

  /** Reads a stream. */
  public static <T> T read(String subject, InputStream stream, Reader<T> reader) {
    try {
      return reader.read(given("stream", stream));
    } catch (FormatException error) {
      throw new FormatException("Cannot load " + subject + ". " + error.getMessage(), error);
    } catch (IOException error) {
      throw failure("read", subject, error);
    } catch (OutOfMemoryError error) {
      // What was read is garbage by now, so there is room to say so.
      throw new DflowException(
          "Out of memory: " + subject + " does not fit in the Java heap. Raise -Xmx.", error);
    }
  }

  /** Writes a new file beside the old one and renames it, so that a failure loses nothing. */
  public static void write(Path path, Writer writer) {
    // An interrupted thread cannot use a channel, and shutting down is when people save.
    boolean interrupted = Thread.interrupted();
    try {
      Path file = target(given("path", path));
      Path draft = file.resolveSibling(".dflow-" + UUID.randomUUID() + ".tmp");
      try {
        try (FileChannel channel = FileChannel.open(draft, CREATE_NEW, WRITE)) {
          copyPermissions(file, draft);
          write(
              path.toString(), new BufferedOutputStream(Channels.newOutputStream(channel)), writer);
          channel.force(true);
        }
        Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
      } finally {
        Files.deleteIfExists(draft);
      }
    } catch (IOException error) {
      throw failure("write", path, error);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** The file that a path leads to, which need not exist yet. */
  private static Path target(Path path) throws IOException {
    try {
      Path file = path.toRealPath();
      if (!Files.isRegularFile(file) && !Files.isDirectory(file)) {
        throw new IOException("it is a pipe or a device, which a new file would replace");
      }
      return file;
    } catch (NoSuchFileException absent) {
      boolean dangles = Files.isSymbolicLink(path);
      return dangles ? target(path.resolveSibling(Files.readSymbolicLink(path))) : path;
    }
  }

  /** Writes to a stream, and flushes it. */
  public static void write(String subject, OutputStream stream, Writer writer) {
    try {
      writer.write(given("stream", stream));
      stream.flush();
    } catch (IOException error) {
      throw failure("write", subject, error);
    }
  }

  private static void copyPermissions(Path from, Path to) throws IOException {
    PosixFileAttributeView view = Files.getFileAttributeView(to, PosixFileAttributeView.class);
    if (view != null && Files.exists(from)) {
      view.setPermissions(Files.getPosixFilePermissions(from));
    }
  }

  private static FileException failure(String verb, Object subject, IOException error) {
    return new FileException("Cannot " + verb + " " + subject + ": " + reason(error) + ".", error);
  }

  /** The system's words, without the name of the exception or of a draft. */
  private static String reason(IOException error) {
    if (error instanceof NoSuchFileException) {
      return "No such file or directory";
    }
    if (error instanceof AccessDeniedException) {
      return "Permission denied";
    }
    String reason =
        error instanceof FileSystemException fault ? fault.getReason() : error.getMessage();
    return reason == null ? error.toString() : reason;
  }
}
