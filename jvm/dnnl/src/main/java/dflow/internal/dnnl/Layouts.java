package dflow.internal.dnnl;

import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Handles;
import java.util.List;
import java.util.stream.LongStream;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.global.dnnl;
import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.PointerPointer;

/** What oneDNN says of a memory descriptor. */
final class Layouts {
  private Layouts() {}

  /** How many floats hold the memory that a descriptor describes, padding included. */
  static int sizeOf(dnnl_memory_desc descriptor) {
    long bytes = dnnl.dnnl_memory_desc_get_size(descriptor);
    return Tensor.checkSize((bytes + Float.BYTES - 1) / Float.BYTES);
  }

  /** Whether a descriptor is of a private format, which holds for one batch size only. */
  static boolean isOpaque(dnnl_memory_desc descriptor) {
    return number(descriptor, dnnl.dnnl_query_format_kind) == dnnl.dnnl_format_kind_opaque;
  }

  /** The strides of a descriptor that is not opaque, or null if it has inner blocks. */
  static List<Long> stridesOf(dnnl_memory_desc descriptor) {
    if (number(descriptor, dnnl.dnnl_query_inner_nblks_s32) > 0) {
      return null;
    }
    return perAxis(descriptor, dnnl.dnnl_query_strides);
  }

  /**
   * The floats that are really reached. With strides, the size also counts a gap after the last.
   */
  static long extentOf(dnnl_memory_desc descriptor) {
    List<Long> strides = isOpaque(descriptor) ? null : stridesOf(descriptor);
    if (strides == null) {
      return sizeOf(descriptor);
    }
    List<Long> dims = perAxis(descriptor, dnnl.dnnl_query_dims);
    long extent = 1;
    for (int axis = 0; axis < dims.size(); axis++) {
      extent += (dims.get(axis) - 1) * strides.get(axis);
    }
    return extent;
  }

  private static int number(dnnl_memory_desc descriptor, int query) {
    try (IntPointer answer = new IntPointer(1)) {
      Handles.check(dnnl.dnnl_memory_desc_query(descriptor, query, answer), "a layout");
      return answer.get();
    }
  }

  private static List<Long> perAxis(dnnl_memory_desc descriptor, int query) {
    try (PointerPointer<LongPointer> answer = new PointerPointer<>(1)) {
      Handles.check(dnnl.dnnl_memory_desc_query(descriptor, query, answer), "a layout");
      LongPointer values = new LongPointer(answer.get(0));
      int axes = number(descriptor, dnnl.dnnl_query_ndims_s32);
      return LongStream.range(0, axes).map(values::get).boxed().toList();
    }
  }
}
