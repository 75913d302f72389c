package dflow.internal.engine;

import dflow.Scope;
import java.util.function.Function;

/** Lets dflow's other packages reach inside a {@link Scope}, which has no public way in. */
public final class Scopes {
  private static Function<Scope, Device> opener;

  private Scopes() {}

  /** Called by {@link Scope} as it loads. */
  public static void register(Function<Scope, Device> deviceOfScope) {
    opener = deviceOfScope;
  }

  /** The device that a scope owns. */
  public static Device deviceOf(Scope scope) {
    return opener.apply(scope);
  }
}
