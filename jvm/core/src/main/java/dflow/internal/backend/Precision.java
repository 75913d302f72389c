package dflow.internal.backend;

/** What the factors of matrix products are rounded to. Sums and all else stay float32. */
public enum Precision {
  FLOAT32,
  /** Ten bits of mantissa, on NVIDIA's tensor cores. */
  TF32,
  BFLOAT16,
  /** For products with weights, and for inference alone. */
  INT8
}
