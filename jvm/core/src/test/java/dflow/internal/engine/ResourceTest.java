package dflow.internal.engine;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dflow.ClosedException;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class ResourceTest {
  private final List<String> released = new ArrayList<>();

  private Resource named(String name) {
    return new Resource(name + " is closed") {
      @Override
      protected void release() {
        released.add(name);
      }
    };
  }

  @Test
  void freesChildrenNewestFirstAndEachOnce() {
    Resource scope = named("scope");
    Resource first = scope.adopt(named("first"), () -> {});
    scope.adopt(named("early"), () -> {}).close();
    scope.adopt(named("second"), () -> {});
    first.adopt(named("inner"), () -> {});
    scope.close();
    scope.close();
    assertEquals(List.of("early", "second", "inner", "first", "scope"), released);
    assertThrows(ClosedException.class, () -> first.whileOpen(() -> 1));
  }

  @Test
  void freesAHalfBuiltChild() {
    Runnable failing =
        () -> {
          throw new IllegalStateException();
        };
    assertThrows(IllegalStateException.class, () -> named("scope").adopt(named("child"), failing));
    assertEquals(List.of("child"), released);
  }
}
