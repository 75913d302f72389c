package dflow.internal.backend;

/** Operations that can run again and again, for as long as their tensors and weights live. */
public interface Recording {
  /** Runs them all, in any workspace of the backend that recorded them. */
  void replay(Kernels kernels);

  /** Takes up the new contents of an array that was an operation's index. */
  void refresh(int[] index);
}
