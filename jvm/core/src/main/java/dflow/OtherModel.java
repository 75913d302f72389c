package dflow;

/** What to do with stored state that another model made. */
public enum OtherModel {
  /** Throw an {@link OtherModelException}, and change nothing. */
  REFUSE,
  /** Discard it, so that its keys start again. */
  RESET,
  /**
   * Go on from it, as after retraining. Its entries must have the names and sizes of this model's,
   * and otherwise it is refused.
   */
  ADOPT
}
