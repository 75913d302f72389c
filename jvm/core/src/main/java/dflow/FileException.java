package dflow;

import java.io.IOException;

/** The system could not read or write a file or a stream. */
public final class FileException extends DflowException {
  private static final long serialVersionUID = 1L;

  /** An error with a message for the user, and the system's own. */
  public FileException(String message, IOException cause) {
    super(message, cause);
  }
}
