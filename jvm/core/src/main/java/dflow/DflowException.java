package dflow;

/** The type of every error that dflow raises. */
public class DflowException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** An error with a message for the user. */
  public DflowException(String message) {
    super(message);
  }

  /** An error with a message for the user, and what caused it. */
  public DflowException(String message, Throwable cause) {
    super(message, cause);
  }
}
