package dflow;

import static java.nio.charset.StandardCharsets.UTF_8;

/** The type of every error that dflow raises. */
public class DflowException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** An error with a message for the user. */
  public DflowException(String message) {
    super(wellFormed(message));
  }

  /** An error with a message for the user, and what caused it. */
  public DflowException(String message, Throwable cause) {
    super(wellFormed(message), cause);
  }

  /** A damaged file can put half a surrogate pair in a message, and JPype aborts on reading one. */
  private static String wellFormed(String message) {
    return message == null ? null : new String(message.getBytes(UTF_8), UTF_8);
  }
}
