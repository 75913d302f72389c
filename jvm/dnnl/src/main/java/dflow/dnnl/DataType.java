package dflow.dnnl;

/** How memory stores each value. */
public enum DataType {
  /** oneDNN's {@code f32}. */
  FLOAT32(4),
  /** oneDNN's {@code bf16}. */
  BFLOAT16(2),
  /** oneDNN's {@code u8}: the type of workspaces and scratchpads. */
  UINT8(1);

  final int bytes;

  DataType(int bytes) {
    this.bytes = bytes;
  }
}
