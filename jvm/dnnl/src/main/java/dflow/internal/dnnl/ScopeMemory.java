package dflow.internal.dnnl;

import static dflow.internal.Arguments.given;

import dflow.ShapeException;
import dflow.dnnl.Memory;
import dflow.dnnl.MemoryDescriptor;
import dflow.dnnl.RnnForward;
import dflow.internal.backend.Arena;
import dflow.internal.backend.Block;
import dflow.internal.backend.NativeMemory;
import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Handles;
import dflow.internal.engine.Resource;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.bytedeco.dnnl.dnnl_engine;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.global.dnnl;

/** A caller's buffer. Values pass in and out through a reorder from plain float32. */
final class ScopeMemory extends Resource implements Memory {
  private static final AtomicLong MADE = new AtomicLong();

  final ScopeEngine engine;

  /** The forward pass whose unused workspace this holds, or null. */
  volatile RnnForward workspaceOf;

  private final long serial = MADE.incrementAndGet();
  private final MemoryDescriptor descriptor;
  private Tensor tensor;
  private int byteCount;

  ScopeMemory(ScopeEngine engine, MemoryDescriptor descriptor) {
    super("This memory (" + descriptor + ") is closed, or its scope is. Make it again.");
    this.engine = engine;
    this.descriptor = descriptor;
  }

  /** Does work during which none of the memory can close. */
  static void holding(List<ScopeMemory> all, Runnable work) {
    // One order for every caller, or two of them and two closers could wait for each other.
    hold(all.stream().sorted((a, b) -> Long.compare(a.serial, b.serial)).iterator(), work);
  }

  private static Void hold(Iterator<ScopeMemory> rest, Runnable work) {
    if (rest.hasNext()) {
      return rest.next().whileOpen(() -> hold(rest, work));
    }
    work.run();
    return null;
  }

  void allocate() {
    try (Descriptors make = new Descriptors()) {
      dnnl_memory_desc described = Formats.describe(make, descriptor);
      Block block = engine.backend().allocate(Layouts.sizeOf(described));
      tensor = new Tensor(block, 0, 1, block.size());
      byteCount = (int) dnnl.dnnl_memory_desc_get_size(described);
    }
    engine.backend().clear(tensor);
  }

  Tensor tensor() {
    return tensor;
  }

  @Override
  public MemoryDescriptor descriptor() {
    return descriptor;
  }

  @Override
  public void write(float... values) {
    write(FloatBuffer.wrap(given("values", values)));
  }

  void write(FloatBuffer values) {
    transfer(values, true);
  }

  @Override
  public float[] read() {
    float[] values = new float[count()];
    read(FloatBuffer.wrap(values));
    return values;
  }

  void read(FloatBuffer values) {
    transfer(values, false);
  }

  int byteCount() {
    return byteCount;
  }

  @Override
  public byte[] bytes() {
    byte[] bytes = new byte[byteCount];
    bytes(ByteBuffer.wrap(bytes));
    return bytes;
  }

  void bytes(ByteBuffer result) {
    whileOpen(() -> result.put(NativeMemory.view(tensor.address(), byteCount)));
  }

  private int count() {
    return Tensor.checkSize(descriptor.dims().stream().reduce(1L, (a, b) -> a * b));
  }

  private void transfer(FloatBuffer values, boolean inward) {
    if (values.limit() != count()) {
      throw new ShapeException(
          "Memory of %s takes %d values, got %d.", descriptor, count(), values.limit());
    }
    engine.run(() -> holding(List.of(this), () -> reorder(values, inward)));
  }

  private void reorder(FloatBuffer values, boolean inward) {
    MemoryDescriptor plain = Formats.plain(descriptor.dims());
    try (Arena arena = new Arena(engine.backend())) {
      Tensor staged = arena.allocate(1, values.limit());
      FloatBuffer host = staged.block().host();
      if (inward) {
        workspaceOf = null;
        host.put(staged.offset(), values, 0, staged.size());
        copy(new ReorderRequest(plain, descriptor), staged, tensor);
      } else {
        copyTo(plain, staged);
        values.put(0, host, staged.offset(), staged.size());
      }
    }
  }

  /** For a caller that holds this open. */
  void copyTo(MemoryDescriptor layout, Tensor result) {
    copy(new ReorderRequest(descriptor, layout), tensor, result);
  }

  private void copy(ReorderRequest request, Tensor source, Tensor result) {
    dnnl_engine cpu = engine.backend().engine();
    try (Handles handles = new Handles();
        Arena arena = new Arena(engine.backend());
        Primitive reorder =
            new Primitive(request, cpu, handles.attributes(dnnl.dnnl_fpmath_mode_strict))) {
      Tensor scratchpad = arena.allocate(reorder.scratchpadSize(), 1);
      reorder.execute(handles.stream(cpu), scratchpad, source, result);
    }
  }

  @Override
  protected void release() {
    if (tensor != null) {
      tensor.block().release().run();
    }
  }

  @Override
  public String toString() {
    return "Memory(" + descriptor + ")";
  }
}
