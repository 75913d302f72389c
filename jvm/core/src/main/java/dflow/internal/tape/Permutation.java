package dflow.internal.tape;

/** A reordering of rows: row {@code i} of the result is row {@code index[i]} of the source. */
public record Permutation(int[] index, int[] inverseIndex, boolean identity) {
  /** The permutation with this index. */
  public static Permutation of(int[] index) {
    int[] inverse = new int[index.length];
    boolean identity = true;
    for (int row = 0; row < index.length; row++) {
      inverse[index[row]] = row;
      identity &= index[row] == row;
    }
    return new Permutation(index, inverse, identity);
  }

  /** The permutation that undoes this one. */
  public Permutation inverse() {
    return new Permutation(inverseIndex, index, identity);
  }
}
