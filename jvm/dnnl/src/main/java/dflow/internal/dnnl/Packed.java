package dflow.internal.dnnl;

import static dflow.internal.dnnl.Commands.require;

import dflow.internal.backend.Backend;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Prepared;
import dflow.internal.backend.Tensor;
import dflow.internal.dnnl.Commands.Kind;

/** A copy of some weights in the layout of product.h. It is made when it is first needed. */
final class Packed implements Prepared {
  private final Tensor source;
  private final int gates;
  private final boolean backward;
  private final Backend backend;
  private volatile Tensor copy;

  private Packed(Backend backend, Tensor source, int gates, boolean backward) {
    require(source.rows() % gates == 0, "packing");
    this.backend = backend;
    this.source = source;
    this.gates = gates;
    this.backward = backward;
  }

  /** For {@code x · weightsᵀ}, where the weights have a block of rows for each gate. */
  static Packed forward(Backend backend, Tensor weights, int gates) {
    return new Packed(backend, weights, gates, false);
  }

  /** For {@code gradient · weights}. */
  static Packed backward(Backend backend, Tensor weights) {
    return new Packed(backend, weights, 1, true);
  }

  /** A width, rounded up to whole vectors. */
  static int padded(int width) {
    return (width + Native.LANES - 1) / Native.LANES * Native.LANES;
  }

  /** The copy. No command may be half written. */
  Tensor get(Commands commands) {
    return copy == null ? make(commands) : copy;
  }

  private synchronized Tensor make(Commands commands) {
    if (copy == null) {
      int size = Tensor.checkSize((long) depth() * gates * padded(width()));
      Tensor made = new Tensor(backend.allocate(size), 0, 1, size);
      try {
        fill(commands, made);
      } catch (RuntimeException | Error failure) {
        made.block().release().run();
        throw failure;
      }
      copy = made;
    }
    return copy;
  }

  private int depth() {
    return backward ? source.rows() : source.width();
  }

  private int width() {
    return backward ? source.width() : source.rows() / gates;
  }

  private void fill(Commands commands, Tensor result) {
    commands.begin(Kind.PACK, Plans.passParts(source.size(), commands.threads.available()));
    commands.word(depth()).word(gates).word(width()).at(source);
    commands.word(backward ? source.width() : 1).word(backward ? 1 : source.width());
    commands.at(result).endAndRun();
  }

  @Override
  public void refresh(Kernels kernels) {
    if (copy != null) {
      fill(((DnnlKernels) kernels).commands, copy);
    }
  }

  @Override
  public void close() {
    if (copy != null) {
      copy.block().release().run();
      copy = null;
    }
  }
}
