package dflow;

/** What to do with stored state that another model made. */
public enum OtherModel {
  /** Throw a {@link ShapeException}, and change nothing. */
  REFUSE,
  /** Discard it, so that its keys start again. */
  RESET
}
