package dflow.internal.ops;

import dflow.DflowException;
import dflow.internal.engine.Device;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Pullback;
import dflow.internal.engine.Resource;
import dflow.internal.engine.Results;
import dflow.internal.graph.Feed;
import java.nio.FloatBuffer;
import java.util.Map;
import java.util.function.Consumer;

/** A forward pass with its weights and dropout masks, and a record of what it was given. */
public final class Reserve extends Resource {
  private final Map<String, Object> options;
  private final Map<String, Object> fingerprints;
  private Executable executable;
  private Pullback pullback;
  private FloatBuffer lastHidden;

  Reserve(CudnnInputs inputs) {
    super("This reserve_space is closed, or its scope is. Run the forward pass in an open scope.");
    options = inputs.options.byName();
    fingerprints = inputs.fingerprints();
  }

  void record(Device device, CudnnInputs inputs, Feed feed, Consumer<Results> reader) {
    executable = device.compile(inputs.stack.program(), inputs.stack.parameters(inputs.params));
    lastHidden = FloatBuffer.allocate(Operand.size(inputs.hiddenShape));
    pullback = executable.linearize(feed, reader.andThen(pass -> pass.readState(0, lastHidden)));
  }

  /** Catches outputs swapped with their gradients. The caller's may have been rounded to halves. */
  void requireOutput(FloatBuffer outputH) {
    for (int index = 0; index < lastHidden.limit(); index++) {
      float made = lastHidden.get(index);
      if (Math.abs(outputH.get(index) - made) > 1e-2f * Math.max(1e-2f, Math.abs(made))) {
        throw new DflowException(
            "output_h is not what the forward pass gave. The three outputs come first, and then"
                + " their three gradients.");
      }
    }
  }

  void requireSame(CudnnOptions given) {
    given
        .byName()
        .forEach(
            (name, value) -> {
              if (!value.equals(options.get(name))) {
                throw new DflowException(
                    "reserve_space was made with %s=%s, got %s. Repeat the forward pass's options."
                        .formatted(name, options.get(name), value));
              }
            });
  }

  /** The gradients come from the reserve, so with other inputs they would be silently wrong. */
  void requireSame(CudnnInputs given) {
    given
        .fingerprints()
        .forEach(
            (name, print) -> {
              if (!print.equals(fingerprints.get(name))) {
                throw new DflowException(
                    "reserve_space was made from a different %s. Pass the forward pass's own."
                        .formatted(name));
              }
            });
  }

  void use(Consumer<Pullback> action) {
    whileOpen(
        () -> {
          action.accept(pullback);
          return null;
        });
  }

  @Override
  protected void release() {
    if (executable != null) {
      executable.close();
    }
  }
}
