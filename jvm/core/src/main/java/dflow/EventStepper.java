package dflow;

import dflow.internal.Arguments;
import dflow.internal.graph.Feed;
import dflow.internal.graph.Program;
import dflow.internal.stream.Outcomes;
import dflow.internal.stream.Rounds;
import dflow.internal.stream.Runner;
import dflow.internal.stream.StateLayout;
import dflow.internal.stream.Stepper;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Checks events one by one against a model's inputs, and steps those that fit as a batch. */
final class EventStepper implements Stepper {
  private final Model model;
  private final Runner runner;
  private final Set<String> names;

  EventStepper(Model model, Runner runner) {
    this.model = model;
    this.runner = runner;
    names = Set.copyOf(model.inputNames());
  }

  @Override
  public StateLayout layout() {
    return model.layout;
  }

  @Override
  public Outcome[] step(Event[] events, float[][] states) {
    Outcome[] outcomes = new Outcome[events.length];
    List<Event> fitting = new ArrayList<>(events.length);
    List<float[]> next = new ArrayList<>(events.length);
    for (int at = 0; at < events.length; at++) {
      String fault = fault(events[at]);
      if (fault == null) {
        fitting.add(events[at]);
        next.add(states[at] == null ? runner.blankState(1) : states[at].clone());
      } else {
        outcomes[at] = Outcomes.rejected(fault);
      }
    }
    boolean[] overflowed = new boolean[fitting.size()];
    float[][] outputs =
        Rounds.runOnce(runner, feed(fitting), next.toArray(new float[0][]), overflowed);
    for (int at = 0, row = 0; at < events.length; at++) {
      if (outcomes[at] != null) {
        continue;
      }
      if (overflowed[row]) {
        outcomes[at] = Outcomes.rejected("The event " + Rounds.overflow(runner));
      } else {
        outcomes[at] = outcome(outputs, overflowed.length, row);
        states[at] = next.get(row);
      }
      row++;
    }
    return outcomes;
  }

  /** What is wrong with an event, or null. */
  private String fault(Event event) {
    if (event == null) {
      return "The event is null.";
    }
    if (event.content instanceof Map<?, ?> parts
        ? !parts.keySet().equals(names)
        : names.size() > 1) {
      return "Expected the inputs %s, got %s. Give them by name with Event.of."
          .formatted(
              model.inputNames(), event.content instanceof Map<?, ?> map ? map.keySet() : "one");
    }
    for (int position = 0; position < names.size(); position++) {
      Port port = model.inputs().get(position);
      String expected = expected(port, model.program.inputs().get(position), part(event, port));
      if (expected != null) {
        return "Input '" + port.name() + "' expects " + expected + ".";
      }
    }
    return null;
  }

  private static String expected(Port port, Program.Input input, Object part) {
    return switch (port.items()) {
      case STRINGS -> part instanceof String ? null : "a string, got " + describe(part);
      case IDS ->
          part instanceof Integer id && id >= 0 && id < port.width()
              ? null
              : "an id from 0 to " + (port.width() - 1) + ", got " + describe(part);
      case NUMBERS -> {
        if (!(part instanceof float[] values)) {
          yield "a vector, got " + describe(part);
        }
        if (values.length != port.width()) {
          yield "width " + port.width() + ", got " + values.length;
        }
        int bad =
            input.missing() ? Arguments.firstInfinite(values) : Arguments.firstNotFinite(values);
        yield bad < 0 ? null : "finite numbers, got " + values[bad] + " at column " + bad;
      }
    };
  }

  private static String describe(Object part) {
    if (part == null || part instanceof Integer) {
      return part == null ? "null" : "the id " + part;
    }
    return part instanceof String ? "a string" : part instanceof float[] ? "a vector" : "a map";
  }

  private static Object part(Event event, Port port) {
    return event.content instanceof Map<?, ?> parts ? parts.get(port.name()) : event.content;
  }

  private Feed feed(List<Event> events) {
    List<Feed.Input> inputs = new ArrayList<>(names.size());
    for (Port port : model.inputs()) {
      if (port.items() == Port.Items.NUMBERS) {
        FloatBuffer numbers = FloatBuffer.allocate(events.size() * port.width());
        for (Event event : events) {
          numbers.put((float[]) part(event, port));
        }
        inputs.add(new Feed.Input(numbers.flip(), null, null));
        continue;
      }
      Program.Input input = model.program.inputs().get(inputs.size());
      int[] ids =
          input.takesStrings()
              ? input.lookUp(events.stream().map(each -> part(each, port)).toArray(String[]::new))
              : events.stream().mapToInt(each -> (Integer) part(each, port)).toArray();
      inputs.add(new Feed.Input(null, IntBuffer.wrap(ids), null));
    }
    return new Feed(events.size(), inputs, model.feeder.noState, null);
  }

  private Outcome outcome(float[][] values, int rows, int row) {
    Map<String, float[]> outputs = values.length == 1 ? null : new LinkedHashMap<>();
    Map<String, String> labels = Map.of();
    for (int at = 0; at < values.length; at++) {
      Program.Output output = model.program.outputs().get(at);
      int width = values[at].length / rows;
      float[] own =
          rows == 1 ? values[at] : Arrays.copyOfRange(values[at], row * width, (row + 1) * width);
      if (outputs == null) {
        outputs = Map.of(output.name(), own);
      } else {
        outputs.put(output.name(), own);
      }
      if (output.labels().size() == width) {
        int best = Batch.best(own, 0, width);
        labels = new LinkedHashMap<>(labels);
        labels.put(output.name(), best < 0 ? null : output.labels().get(best));
      }
    }
    return new Outcome(Outcome.Status.OK, null, outputs, labels);
  }
}
