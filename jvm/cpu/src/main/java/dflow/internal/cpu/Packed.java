package dflow.internal.cpu;

import static dflow.internal.cpu.Commands.require;

import dflow.internal.backend.Backend;
import dflow.internal.backend.Block;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Prepared;
import dflow.internal.backend.Tensor;

/** A copy of some weights in the layout of a format. It is made when it is first needed. */
final class Packed implements Prepared {
  private final Tensor source;
  private final int gates;
  private final boolean backward;
  private final boolean pads;
  private final Format format;
  private final Backend backend;
  private volatile Block copy;

  /**
   * A copy for {@code x · weightsᵀ}, or if backward for {@code gradient · weights}.
   *
   * @param gates how many blocks of rows to interleave, or 1 if backward
   * @param pads whether each gate is filled up to whole vectors, as it must be for a sweep
   */
  Packed(
      Backend backend, Tensor weights, boolean backward, int gates, boolean pads, Format format) {
    require(weights.rows() % gates == 0 && (gates == 1 || pads && !backward), "packing");
    this.backend = backend;
    source = weights;
    this.backward = backward;
    this.gates = gates;
    this.pads = pads || format != Format.FLOAT32;
    this.format = format;
  }

  Format format() {
    return format;
  }

  /** A width, rounded up to whole vectors. */
  static int padded(int width) {
    return (width + Native.LANES - 1) / Native.LANES * Native.LANES;
  }

  /** The copy's address. No command may be half written. */
  long get(Commands commands) {
    return (copy == null ? make(commands) : copy).address();
  }

  private synchronized Block make(Commands commands) {
    if (copy == null) {
      Block made = backend.allocateOpaque(format.words(depth()) * columns() + Native.LANES);
      try {
        fill(commands, made);
      } catch (RuntimeException | Error failure) {
        made.release().run();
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

  private long columns() {
    return pads ? (long) gates * padded(width()) : width();
  }

  private void fill(Commands commands, Block result) {
    commands.begin(format.packing, commands.threads.passParts(source.size()));
    commands.word(depth()).word(gates).word(width()).word(columns()).at(source);
    commands.word(backward ? source.width() : 1).word(backward ? 1 : source.width());
    commands.word(result.address()).endAndRun();
  }

  @Override
  public void refresh(Kernels kernels) {
    if (copy != null) {
      fill(((CpuKernels) kernels).commands, copy);
    }
  }

  @Override
  public void close() {
    if (copy != null) {
      copy.release().run();
      copy = null;
    }
  }
}
