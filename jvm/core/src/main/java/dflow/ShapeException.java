package dflow;

import java.util.Locale;

/** Data does not fit the network: a wrong width, length, id, batch size or state. */
public sealed class ShapeException extends DflowException
    permits BadEventException, OtherModelException {
  private static final long serialVersionUID = 1L;

  /** An error whose message is made by {@link String#format}. */
  public ShapeException(String format, Object... arguments) {
    super(String.format(Locale.ROOT, format, arguments));
  }
}
