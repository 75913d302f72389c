package dflow.internal.cpu.onednn;

import dflow.internal.backend.Tensor;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.global.dnnl;
import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.PointerPointer;
import org.bytedeco.javacpp.SizeTPointer;

/** A blocked memory descriptor as a plain value, which can be compared and needs no freeing. */
public final class Layout {
  /** Recreates the descriptor. It holds uninitialised padding, so it cannot be compared. */
  private final byte[] blob;

  /** The number of axes, the size, dimensions, strides, inner blocks, and those blocks' axes. */
  private final long[] signature;

  private final int size;
  private final int hash;

  public Layout(dnnl_memory_desc descriptor) {
    try (SizeTPointer length = new SizeTPointer(1)) {
      Handles.check(dnnl.dnnl_memory_desc_get_blob((byte[]) null, length, descriptor), "a layout");
      blob = new byte[(int) length.get()];
      Handles.check(dnnl.dnnl_memory_desc_get_blob(blob, length, descriptor), "a layout");
    }
    size = sizeOf(descriptor);
    int axes = number(descriptor, dnnl.dnnl_query_ndims_s32);
    int blocks = number(descriptor, dnnl.dnnl_query_inner_nblks_s32);
    LongStream.Builder facts = LongStream.builder().add(axes).add(size);
    add(facts, descriptor, dnnl.dnnl_query_dims, axes);
    add(facts, descriptor, dnnl.dnnl_query_strides, axes);
    add(facts, descriptor, dnnl.dnnl_query_inner_blks, blocks);
    add(facts, descriptor, dnnl.dnnl_query_inner_idxs, blocks);
    signature = facts.build().toArray();
    hash = Arrays.hashCode(signature);
  }

  /** That of {@link Descriptors#strided}. */
  public static Layout strided(int rows, int columns, int rowStep, int columnStep) {
    try (Descriptors make = new Descriptors()) {
      return new Layout(make.strided(rows, columns, rowStep, columnStep));
    }
  }

  /** How many floats hold the memory that a descriptor describes, padding included. */
  public static int sizeOf(dnnl_memory_desc descriptor) {
    long bytes = dnnl.dnnl_memory_desc_get_size(descriptor);
    return Tensor.checkSize((bytes + Float.BYTES - 1) / Float.BYTES);
  }

  /** Whether a descriptor is of a private format, which holds for one batch size only. */
  public static boolean isOpaque(dnnl_memory_desc descriptor) {
    return number(descriptor, dnnl.dnnl_query_format_kind) == dnnl.dnnl_format_kind_opaque;
  }

  /** The strides of a descriptor that is not opaque, or null if it has inner blocks. */
  public static List<Long> stridesOf(dnnl_memory_desc descriptor) {
    if (number(descriptor, dnnl.dnnl_query_inner_nblks_s32) > 0) {
      return null;
    }
    LongStream.Builder strides = LongStream.builder();
    add(
        strides,
        descriptor,
        dnnl.dnnl_query_strides,
        number(descriptor, dnnl.dnnl_query_ndims_s32));
    return strides.build().boxed().toList();
  }

  private static int number(dnnl_memory_desc descriptor, int query) {
    try (IntPointer answer = new IntPointer(1)) {
      Handles.check(dnnl.dnnl_memory_desc_query(descriptor, query, answer), "a layout");
      return answer.get();
    }
  }

  private static void add(
      LongStream.Builder facts, dnnl_memory_desc descriptor, int query, int count) {
    try (PointerPointer<LongPointer> answer = new PointerPointer<>(1)) {
      Handles.check(dnnl.dnnl_memory_desc_query(descriptor, query, answer), "a layout");
      LongPointer values = new LongPointer(answer.get(0));
      for (int index = 0; index < count; index++) {
        facts.add(values.get(index));
      }
    }
  }

  /** The format as oneDNN spells it, such as {@code ldgOi32o}, given a letter for each axis. */
  public String tag(String letters) {
    int axes = (int) signature[0];
    int blocks = (signature.length - 2 - 2 * axes) / 2;
    char[] outer = letters.toCharArray();
    StringBuilder inner = new StringBuilder();
    for (int block = 2 + 2 * axes; block < signature.length - blocks; block++) {
      int axis = (int) signature[block + blocks];
      outer[axis] = Character.toUpperCase(outer[axis]);
      inner.append(signature[block]).append(letters.charAt(axis));
    }
    return IntStream.range(0, axes)
            .boxed()
            .sorted(Comparator.comparingLong(axis -> -signature[2 + axes + axis]))
            .map(axis -> String.valueOf(outer[axis]))
            .collect(Collectors.joining())
        + inner;
  }

  /**
   * The floats that are really reached. With strides, the size also counts a gap after the last.
   */
  long extent() {
    int axes = (int) signature[0];
    long extent = 1;
    for (int axis = 0; axis < axes; axis++) {
      extent += (signature[2 + axis] - 1) * signature[2 + axes + axis];
    }
    return signature.length == 2 + 2 * axes ? extent : size;
  }

  byte[] blob() {
    return blob;
  }

  public int size() {
    return size;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Layout layout && Arrays.equals(signature, layout.signature);
  }

  @Override
  public int hashCode() {
    return hash;
  }
}
