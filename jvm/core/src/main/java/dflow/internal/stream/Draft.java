package dflow.internal.stream;

/** A key's state during one call. The stored one is only read, since the call may still fail. */
final class Draft {
  /** Where each of the call's steps leaves the state. */
  final float[] next;

  /** What the next step starts from: the stored state at first, and then {@link #next}. */
  float[] current;

  /** How many of the key's events the call has. */
  int events;

  Draft(float[] stored, float[] room) {
    current = stored;
    next = room;
  }

  /** Gives the room for a step's result, which the following step starts from. */
  float[] advance() {
    current = next;
    return next;
  }
}
