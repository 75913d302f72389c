package dflow.dnnl;

/** A native buffer in a scope. Values are copied in and out, never shared. */
public interface Memory extends AutoCloseable {
  /** The dimensions, type and layout. */
  MemoryDescriptor descriptor();

  /** Replaces every value. They come row-major in the logical dimensions, whatever the layout. */
  void write(float... values);

  /** The values, in the order that {@link #write} takes. */
  float[] read();

  /** The buffer as it lies in memory, padding included. */
  byte[] bytes();

  /** Frees the buffer before the scope does. Closing twice is harmless. */
  @Override
  void close();
}
