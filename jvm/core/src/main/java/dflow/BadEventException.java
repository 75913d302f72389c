package dflow;

/** An event of a stream does not fit the model, or makes its state overflow. Others may. */
public final class BadEventException extends ShapeException {
  private static final long serialVersionUID = 1L;

  /** An error whose message is made by {@link String#format}. */
  public BadEventException(String format, Object... arguments) {
    super(format, arguments);
  }
}
