package dflow;

/** A scope, or something that it owned, was used after closing. */
public final class ClosedException extends DflowException {
  private static final long serialVersionUID = 1L;

  /** An error with a message for the user. */
  public ClosedException(String message) {
    super(message);
  }
}
