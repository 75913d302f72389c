package dflow.internal.engine;

import dflow.Execution;
import dflow.internal.backend.Kernels;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** Times the operations of one pass, and puts each down to the layer that is running. */
final class Profile implements Kernels.Listener {
  /** The methods of {@link Kernels} that do no work. */
  private static final List<String> QUESTIONS = List.of("fuses", "fusesLayers", "view");

  private final Map<List<String>, Execution> executions = new LinkedHashMap<>();
  private String layer;
  private long reportedNanos;

  /** Says which layer runs next. */
  void enter(String name) {
    layer = name;
  }

  /** The work of passes that ran side by side, added up. */
  static List<Execution> sum(List<Profile> profiles) {
    Profile total = new Profile();
    profiles.forEach(profile -> profile.executions.values().forEach(total::add));
    return new ArrayList<>(total.executions.values());
  }

  /** Kernels that do the same work, and report what the backend's library does not. */
  Kernels watch(Kernels kernels) {
    return (Kernels)
        Proxy.newProxyInstance(
            Kernels.class.getClassLoader(),
            new Class<?>[] {Kernels.class},
            (proxy, method, arguments) ->
                // A loop goes turn by turn, so that each operation has its own time.
                method.getName().equals("repeat")
                    ? InvocationHandler.invokeDefault(proxy, method, arguments)
                    : time(kernels, method, arguments));
  }

  @Override
  public void ran(String primitive, String implementation, String layout, long nanos) {
    reportedNanos += nanos;
    add(new Execution(layer, primitive, implementation, layout, 1, nanos / 1e9));
  }

  private void add(Execution work) {
    executions.merge(
        List.of(work.layer(), work.primitive(), work.implementation(), work.layout()),
        work,
        (sum, more) ->
            new Execution(
                sum.layer(),
                sum.primitive(),
                sum.implementation(),
                sum.layout(),
                sum.calls() + more.calls(),
                sum.seconds() + more.seconds()));
  }

  private Object time(Kernels kernels, Method method, Object[] arguments) throws Throwable {
    long reportedBefore = reportedNanos;
    long start = System.nanoTime();
    Object result;
    try {
      result = method.invoke(kernels, arguments);
    } catch (InvocationTargetException failure) {
      throw failure.getCause();
    }
    long nanos = System.nanoTime() - start;
    if (reportedNanos == reportedBefore && !QUESTIONS.contains(method.getName())) {
      String name = method.getName().replaceAll("[A-Z]", "_$0").toLowerCase(Locale.ROOT);
      ran(name, kernels.implementation(), "ab", nanos);
    }
    return result;
  }
}
