package dflow.internal.ops;

import dflow.internal.engine.Device;
import dflow.internal.engine.Executable;
import dflow.internal.engine.Results;
import dflow.internal.graph.DropoutSeed;
import dflow.internal.graph.Feed;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.Consumer;

/** CudnnRNNV3. It gives output, output_h and output_c, and in training leaves a reserve. */
public final class CudnnForward implements Operation {
  private final Device device;
  private final CudnnInputs inputs;
  private final boolean training;
  private Reserve reserve;

  /** The pass over checked inputs. */
  public CudnnForward(Device device, CudnnInputs inputs, boolean training) {
    this.device = device;
    this.inputs = inputs;
    this.training = training;
  }

  @Override
  public List<List<Integer>> shapes() {
    return inputs.outputShapes();
  }

  @Override
  public void run(List<FloatBuffer> results) {
    int[] lengths = inputs.padding.lengths();
    Feed feed =
        new Feed(
            lengths.length,
            List.of(new Feed.Input(inputs.steps, null, lengths)),
            inputs.state,
            training ? new DropoutSeed(inputs.options.wholeSeed(), 0) : null);
    Consumer<Results> reader = pass -> read(pass, results);
    if (training) {
      Reserve empty = new Reserve(inputs);
      reserve = device.adopt(empty, () -> empty.record(device, inputs, feed, reader));
    } else {
      CudnnStack stack = inputs.stack;
      try (Executable network = device.compile(stack.program(), stack.parameters(inputs.params))) {
        network.run(feed, reader);
      }
    }
  }

  /** What a training run left, and otherwise null. */
  public Reserve reserve() {
    return reserve;
  }

  private void read(Results pass, List<FloatBuffer> results) {
    inputs.padding.restore(
        steps -> {
          pass.readOutput(0, steps);
          pass.await();
        },
        inputs.outputWidth,
        results.get(0));
    for (int entry = 0; entry < inputs.state.size(); entry++) {
      pass.readState(entry, results.get(1 + entry));
    }
  }
}
