package dflow;

import static dflow.internal.Arguments.given;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;

/** Goes between the short forms, for one input or output, and maps by name. */
final class Named {
  private Named() {}

  /** The value under the name of the only port. {@code role} is "inputs" or "outputs". */
  static <T> Map<String, T> lone(String role, List<Port> ports, T value) {
    if (ports.size() != 1) {
      throw several(role, names(ports));
    }
    return Map.of(ports.get(0).name(), given("Each argument", value));
  }

  static <T> T only(String role, Map<String, T> values) {
    if (values.size() != 1) {
      throw several(role, values.keySet());
    }
    return values.values().iterator().next();
  }

  /** The values in the order of the ports, if there is exactly one for each. */
  static <T> List<T> inOrder(String subject, List<Port> ports, Map<String, T> values) {
    List<T> ordered = new ArrayList<>(given(subject, values).size());
    for (Port port : ports) {
      ordered.add(values.get(port.name()));
    }
    if (values.size() != ports.size() || ordered.contains(null)) {
      throw new ShapeException(
          "Expected the %s %s, got %s.", subject, names(ports), values.keySet());
    }
    return ordered;
  }

  static List<String> names(List<Port> ports) {
    return ports.stream().map(Port::name).toList();
  }

  private static ShapeException several(String role, Collection<String> names) {
    return new ShapeException(
        "This model has the %s %s. Use the form that has a map by name.", role, names);
  }
}
