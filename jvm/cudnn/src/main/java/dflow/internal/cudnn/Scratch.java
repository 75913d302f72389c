package dflow.internal.cudnn;

/** Device memory for one operation at a time. The stream keeps them from overlapping. */
final class Scratch {
  private static final long SMALLEST = 1 << 16;

  private final Stream stream;
  private final Handles memory;
  private long address;
  private long capacity;

  Scratch(Stream stream, Handles owner) {
    this.stream = stream;
    memory = owner.branch();
    owner.own(memory::close);
  }

  void release() {
    memory.close();
    capacity = 0;
  }

  /** Whether {@link #reserve} would keep the memory that it has. */
  boolean holds(long bytes) {
    return capacity > 0 && bytes <= capacity;
  }

  /** The address of at least so many bytes, which hold anything. */
  long reserve(long bytes) {
    if (!holds(bytes)) {
      release();
      // Some room to spare, since the next batch may be a little longer.
      long size = Math.max(SMALLEST, bytes + bytes / 4);
      address = stream.allocate(size, memory);
      capacity = size;
    }
    return address;
  }
}
