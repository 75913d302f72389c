package dflow;

/** A stored model, state or snapshot is damaged, newer than this dflow, or something else. */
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
