package dflow;

/** A native library or the requested device is not available. */
public final class SetupException extends DflowException {
  private static final long serialVersionUID = 1L;

  /** An error with a message for the user, and what caused it, which may be null. */
  public SetupException(String message, Throwable cause) {
    super(message, cause);
  }
}
