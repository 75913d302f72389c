package dflow.internal.dnnl;

import dflow.ShapeException;
import dflow.dnnl.Attributes;
import dflow.dnnl.DataType;
import dflow.dnnl.MemoryDescriptor;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.bytedeco.dnnl.dnnl_memory_desc;
import org.bytedeco.dnnl.global.dnnl;

/** Turns the API's values into oneDNN's, and a native descriptor back into a value. */
public final class Formats {
  /** The format that leaves the choice to oneDNN. */
  public static final String ANY = "any";

  private static final Map<String, Integer> TAGS = new LinkedHashMap<>();

  static {
    TAGS.put("tn", dnnl.dnnl_tn);
    TAGS.put("nt", dnnl.dnnl_nt);
    TAGS.put("tnc", dnnl.dnnl_tnc);
    TAGS.put("ntc", dnnl.dnnl_ntc);
    TAGS.put("ldnc", dnnl.dnnl_ldnc);
    TAGS.put("ldigo", dnnl.dnnl_ldigo);
    TAGS.put("ldgoi", dnnl.dnnl_ldgoi);
    TAGS.put("ldio", dnnl.dnnl_ldio);
    TAGS.put("ldoi", dnnl.dnnl_ldoi);
    TAGS.put("ldgo", dnnl.dnnl_ldgo);
    TAGS.put("ldOi16o", dnnl.dnnl_ldOi16o);
    TAGS.put("ldOi32o", dnnl.dnnl_ldOi32o);
    TAGS.put("ldIo32i", dnnl.dnnl_ldIo32i);
    TAGS.put("ldgOi16o", dnnl.dnnl_ldgOi16o);
    TAGS.put("ldgOi32o", dnnl.dnnl_ldgOi32o);
    TAGS.put("ldgOI32o2i", dnnl.dnnl_ldgOI32o2i);
    TAGS.put("ldgOI64o2i", dnnl.dnnl_ldgOI64o2i);
    TAGS.put("ldgIo16i", dnnl.dnnl_ldgIo16i);
    TAGS.put("ldgIo32i", dnnl.dnnl_ldgIo32i);
    TAGS.put("ldgIO32i2o", dnnl.dnnl_ldgIO32i2o);
    TAGS.put("a", dnnl.dnnl_a);
    TAGS.put("ab", dnnl.dnnl_ab);
    TAGS.put("abc", dnnl.dnnl_abc);
    TAGS.put("abcd", dnnl.dnnl_abcd);
    TAGS.put("abcde", dnnl.dnnl_abcde);
    TAGS.put("ba", dnnl.dnnl_ba);
  }

  private Formats() {}

  /** Refuses an unknown format, or one for another number of dimensions. */
  public static void check(String format, List<Long> dims) {
    if (!format.equals(ANY) && !ofRank(dims.size()).contains(format)) {
      List<String> choices = ofRank(dims.size());
      choices.add(ANY);
      throw new ShapeException(
          "The format for dims %s must be one of %s, got '%s'. Other layouts take strides.",
          dims, choices, format);
    }
  }

  static boolean isBlocked(MemoryDescriptor tensor) {
    return tensor.format() != null && tensor.format().chars().anyMatch(Character::isDigit);
  }

  private static int tag(String format) {
    return format.equals(ANY) ? dnnl.dnnl_format_tag_any : TAGS.get(format);
  }

  private static int type(DataType type) {
    return switch (type) {
      case FLOAT32 -> dnnl.dnnl_f32;
      case BFLOAT16 -> dnnl.dnnl_bf16;
      case UINT8 -> dnnl.dnnl_u8;
    };
  }

  static int mathMode(Attributes attributes) {
    return switch (attributes.mathMode()) {
      case STRICT -> dnnl.dnnl_fpmath_mode_strict;
      case BF16 -> dnnl.dnnl_fpmath_mode_bf16;
      case F16 -> dnnl.dnnl_fpmath_mode_f16;
      case TF32 -> dnnl.dnnl_fpmath_mode_tf32;
      case ANY -> dnnl.dnnl_fpmath_mode_any;
    };
  }

  static dnnl_memory_desc describe(Descriptors make, MemoryDescriptor value) {
    long[] dims = unboxed(value.dims());
    int type = type(value.type());
    return make.own(
        value,
        made ->
            value.format() == null
                ? dnnl.dnnl_memory_desc_create_with_strides(
                    made, dims.length, dims, type, unboxed(value.strides()))
                : dnnl.dnnl_memory_desc_create_with_tag(
                    made, dims.length, dims, type, tag(value.format())));
  }

  private static long[] unboxed(List<Long> values) {
    return values.stream().mapToLong(Long::longValue).toArray();
  }

  /** Dense float32 in row-major order. */
  static MemoryDescriptor plain(List<Long> dims) {
    Long[] strides = new Long[dims.size()];
    long stride = 1;
    for (int axis = strides.length - 1; axis >= 0; axis--) {
      strides[axis] = stride;
      stride *= dims.get(axis);
    }
    return new MemoryDescriptor(dims, DataType.FLOAT32, null, List.of(strides));
  }

  /** Whether memory of one descriptor can stand for the other, however they are written. */
  static boolean alike(MemoryDescriptor one, MemoryDescriptor other) {
    if (one.equals(other)) {
      return true;
    }
    try (Descriptors make = new Descriptors()) {
      return alike(describe(make, one), describe(make, other));
    }
  }

  /**
   * The layout that oneDNN chose for a tensor, or null if no tag or strides express it.
   *
   * @param usual the tensor in its usual format, which wins among tags of one meaning
   */
  static MemoryDescriptor name(dnnl_memory_desc chosen, MemoryDescriptor usual) {
    if (Layouts.isOpaque(chosen)) {
      return null;
    }
    int rank = usual.dims().size();
    List<MemoryDescriptor> candidates = new ArrayList<>(List.of(usual));
    ofRank(rank).forEach(tag -> candidates.add(usual.withFormat(tag)));
    try (Descriptors make = new Descriptors()) {
      for (MemoryDescriptor candidate : candidates) {
        if (alike(chosen, describe(make, candidate))) {
          return candidate;
        }
      }
    }
    List<Long> strides = Layouts.stridesOf(chosen);
    return strides == null ? null : new MemoryDescriptor(usual.dims(), usual.type(), null, strides);
  }

  private static boolean alike(dnnl_memory_desc one, dnnl_memory_desc other) {
    return dnnl.dnnl_memory_desc_equal(one, other) != 0
        && dnnl.dnnl_memory_desc_get_size(one) == dnnl.dnnl_memory_desc_get_size(other);
  }

  /** A tag has a letter for each dimension, which its blocks repeat. */
  private static List<String> ofRank(int rank) {
    List<String> tags = new ArrayList<>(TAGS.keySet());
    tags.removeIf(
        tag ->
            tag.toLowerCase(Locale.ROOT).chars().filter(Character::isLetter).distinct().count()
                != rank);
    return tags;
  }
}
