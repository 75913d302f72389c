package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.internal.backend.Tensor;
import dflow.internal.cpu.Commands.Kind;

/** One workspace's products on dflow's own kernels. */
record Products(Commands commands) {
  /** The rows of the kernel's tile: a part with fewer would waste it. */
  private static final int TILE_ROWS = 6;

  /** The product of any two tensors. */
  void multiply(
      Format format,
      Tensor left,
      boolean transposeLeft,
      Tensor right,
      boolean transposeRight,
      Tensor result) {
    int depth = transposeLeft ? left.rows() : left.width();
    require(depth > 0 && depth == (transposeRight ? right.width() : right.rows()), "a product");
    require(Rows.fits(result, left.size() / depth, right.size() / depth), "a product");
    int parts = commands.threads.productParts(depth, result.size());
    commands.begin(Kind.MATMUL, Math.max(1, Math.min(parts, result.rows() / TILE_ROWS)));
    commands.word(result.rows()).word(depth).word(result.width());
    strided(left, transposeLeft);
    strided(right, transposeRight);
    commands.at(result).word(format.ordinal()).end("matmul", transposeRight ? "ba" : "ab");
  }

  /** The product of the two matrices in each row. */
  void multiplyEach(
      Tensor left,
      boolean transposeLeft,
      Tensor right,
      boolean transposeRight,
      int depth,
      Tensor result) {
    require(depth > 0 && left.width() % depth == 0 && right.width() % depth == 0, "a product");
    int height = left.width() / depth;
    int width = right.width() / depth;
    require(left.rows() == right.rows() && left.rows() == result.rows(), "a product");
    require((long) height * width == result.width(), "a product");
    int parts = commands.threads.productParts(depth, result.size());
    commands.begin(Kind.MATMUL_EACH, parts).word(height).word(depth).word(width);
    commands.at(left).word(transposeLeft ? 1 : depth).word(transposeLeft ? height : 1);
    commands.at(right).word(transposeRight ? 1 : width).word(transposeRight ? depth : 1);
    commands.at(result).word(Format.FLOAT32.ordinal()).word(result.rows()).end();
  }

  private void strided(Tensor matrix, boolean transposed) {
    commands.at(matrix).word(transposed ? 1 : matrix.width()).word(transposed ? matrix.width() : 1);
  }

  /** The product with a prepared matrix, or backward with its transpose. */
  void project(
      Tensor source, CpuMatrix matrix, boolean backward, Tensor bias, boolean adds, Tensor result) {
    long packed = matrix.packed(backward).get(commands);
    int parts = commands.threads.productParts(source.rows(), matrix.tensor().size());
    commands.begin(Kind.PROJECT, parts).word(source.rows()).word(source.width());
    commands.word(result.width()).flag(adds).at(source).word(packed).at(bias).at(result);
    Format format = matrix.packed(backward).format();
    commands.word(format.ordinal()).end("matmul", format.layout);
  }
}
