package dflow;

/** A state, a snapshot or a checkpoint belongs to another model. See {@link OtherModel}. */
public final class OtherModelException extends ShapeException {
  private static final long serialVersionUID = 1L;

  /** An error whose message is made by {@link String#format}. */
  public OtherModelException(String format, Object... arguments) {
    super(format, arguments);
  }
}
