package dflow;

/** A file is damaged, or is not a dflow model. */
public final class FormatException extends DflowException {
  private static final long serialVersionUID = 1L;

  /** An error with a message for the user. */
  public FormatException(String message) {
    super(message);
  }

  /** An error with a message for the user, and what caused it. */
  public FormatException(String message, Throwable cause) {
    super(message, cause);
  }
}
