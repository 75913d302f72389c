package dflow.internal.dnnl;

import static org.bytedeco.dnnl.global.dnnl.dnnl_format_kind_opaque;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_get_blob;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_get_size;
import static org.bytedeco.dnnl.global.dnnl.dnnl_memory_desc_query;
import static org.bytedeco.dnnl.global.dnnl.dnnl_query_format_kind;

import dflow.internal.backend.Tensor;
import java.util.Arrays;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.SizeTPointer;

/** A memory descriptor as a plain value, which can be compared and needs no freeing. */
final class Layout {
  private final byte[] blob;
  private final int hash;
  private final int size;

  Layout(dnnl_memory_desc descriptor) {
    try (SizeTPointer length = new SizeTPointer(1)) {
      Handles.check(dnnl_memory_desc_get_blob((byte[]) null, length, descriptor), "a layout");
      blob = new byte[(int) length.get()];
      Handles.check(dnnl_memory_desc_get_blob(blob, length, descriptor), "a layout");
    }
    hash = Arrays.hashCode(blob);
    size = sizeOf(descriptor);
  }

  /** How many floats hold the memory that a descriptor describes, padding included. */
  static int sizeOf(dnnl_memory_desc descriptor) {
    return Tensor.checkSize(
        (dnnl_memory_desc_get_size(descriptor) + Float.BYTES - 1) / Float.BYTES);
  }

  /** Whether a descriptor is of a private format, which holds for one batch size only. */
  static boolean isOpaque(dnnl_memory_desc descriptor) {
    try (IntPointer kind = new IntPointer(1)) {
      Handles.check(dnnl_memory_desc_query(descriptor, dnnl_query_format_kind, kind), "a format");
      return kind.get() == dnnl_format_kind_opaque;
    }
  }

  byte[] blob() {
    return blob;
  }

  int size() {
    return size;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Layout layout && Arrays.equals(blob, layout.blob);
  }

  @Override
  public int hashCode() {
    return hash;
  }
}
