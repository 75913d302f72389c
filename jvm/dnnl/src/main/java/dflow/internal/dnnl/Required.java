package dflow.internal.dnnl;

import static dflow.internal.Arguments.given;

import dflow.ShapeException;
import dflow.dnnl.Argument;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Checks that callers of {@code dflow.dnnl} left no argument of a primitive out. */
public final class Required {
  private Required() {}

  /** A copy in the order of the arguments, with no nulls. */
  public static <T> Map<Argument, T> arguments(Map<Argument, T> arguments) {
    Map<Argument, T> copy = new EnumMap<>(Argument.class);
    given("The map of arguments", arguments)
        .forEach(
            (argument, each) -> copy.put(given("Each key", argument), given("" + argument, each)));
    return copy;
  }

  /** Refuses a missing argument, and one that would be ignored. */
  public static void exactly(String subject, Set<Argument> wanted, Set<Argument> given) {
    List<Argument> missing = wanted.stream().filter(each -> !given.contains(each)).toList();
    if (!missing.isEmpty()) {
      throw new ShapeException("%s is missing %s. It takes %s.", subject, missing, wanted);
    }
    List<Argument> extra = given.stream().filter(each -> !wanted.contains(each)).toList();
    if (!extra.isEmpty()) {
      throw new ShapeException("%s has no use for %s. It takes %s.", subject, extra, wanted);
    }
  }
}
