package dflow.internal.backend;

/**
 * A dropout mask, as a function of its keys. Every backend must draw these same bits.
 *
 * @param keys one for each row of the tensor
 */
public record Mask(long[] keys, float rate) {
  /** A unit is kept when its {@link #draw} is at least this. */
  public int threshold() {
    return Math.round(rate * (1 << 24));
  }

  /** 24 uniform bits for one unit of a row, given the two halves of the row's key. */
  public static int draw(int low, int high, int unit) {
    // The finaliser of MurmurHash3, keyed before and halfway.
    int bits = low + unit * 0x9E3779B9;
    bits = (bits ^ (bits >>> 16)) * 0x85EBCA6B;
    bits = (bits ^ (bits >>> 13) ^ high) * 0xC2B2AE35;
    return (bits ^ (bits >>> 16)) >>> 8;
  }

  /** Whether one unit of one row is kept. */
  public boolean keeps(int row, int unit) {
    return draw((int) keys[row], (int) (keys[row] >>> 32), unit) >= threshold();
  }
}
