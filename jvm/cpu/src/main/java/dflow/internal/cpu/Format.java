package dflow.internal.cpu;

import dflow.internal.cpu.Commands.Kind;

/** What a product's factors are rounded to, and so how its weights lie. As in commands.h. */
enum Format {
  FLOAT32(Kind.PACK, "packed"),
  INT8(Kind.QUANTIZE, "int8"),
  BFLOAT16(Kind.PACK_PAIRS, "bfloat16");

  /** The command that lays weights out. */
  final Kind packing;

  /** The name that {@code explain} gives. */
  final String layout;

  Format(Kind packing, String layout) {
    this.packing = packing;
    this.layout = layout;
  }

  /** The 32-bit words that hold a column of so many weights. */
  long words(long depth) {
    return switch (this) {
      case FLOAT32 -> depth;
      case INT8 -> (depth + 3) / 4 + 2;
      case BFLOAT16 -> (depth + 31) / 32 * 16;
    };
  }

  /** The format for gradients, which int8 is too coarse for. */
  Format backward() {
    return this == INT8 ? FLOAT32 : this;
  }
}
