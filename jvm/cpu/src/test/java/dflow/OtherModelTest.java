package dflow;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.util.List;
import org.junit.jupiter.api.Test;

class OtherModelTest extends Streams {
  private final Model other = otherModel();
  private final Network retrained = scope.compile(other);
  private final KeyedStreams streams = network.keyedStreams(9);
  private final State first = network.step(X[0][0], MODEL.initialState()).state();

  @Test
  void modelsAndStatesAreSerializableValues() throws Exception {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream stream = new ObjectOutputStream(bytes)) {
      stream.writeObject(new Object[] {MODEL, first});
    }
    Object[] copies =
        (Object[])
            new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject();
    assertEquals(List.of(MODEL, first), List.of(copies));
    assertEquals(List.of(MODEL, first).hashCode(), List.of(copies).hashCode());
    assertOutput(0, 1, scope.compile((Model) copies[0]).step(X[0][1], (State) copies[1]).output());
    assertNotEquals(MODEL, other);
    assertTrue(MODEL.toString().contains(MODEL.digest().substring(0, 12) + " from [x]"));
  }

  @Test
  void aBadEventAndAnotherModelsStateAreToldApart() {
    assertRefused(OtherModelException.class, "another model", () -> retrained.step(X[0][0], first));
    assertRefused(BadEventException.class, "width 3", () -> network.step(new float[1], first));
    assertRefused(BadEventException.class, "width 3", () -> streams.step("a", new float[1]));
  }

  @Test
  void anAdoptedStateKeepsItsValues() {
    State adopted = other.adopt(first);
    assertEquals(other.digest(), adopted.digest());
    first.names().forEach(name -> assertArrayEquals(first.get(name), adopted.get(name)));
    assertEquals(other.initialState(), other.adopt(MODEL.initialState()));
    Model unlike = Model.load(FIXTURES.resolve("scan-1.safetensors"));
    assertRefused(OtherModelException.class, "cannot adopt", () -> unlike.adopt(first));
  }

  @Test
  void aRunningStoreSwapsItsModel() {
    streams.step("a", X[0][0]);
    assertRefused(
        OtherModelException.class, "ADOPT", () -> streams.swap(retrained, OtherModel.REFUSE));
    Network closed = scope.compile(other);
    closed.close();
    assertRefused(ClosedException.class, "closed", () -> streams.swap(closed, OtherModel.RESET));
    assertEquals(first, streams.state("a").orElseThrow());
    assertTrue(streams.swap(retrained, OtherModel.ADOPT));
    network.close();
    assertArrayEquals(
        retrained.step(X[0][1], other.adopt(first)).output(), streams.step("a", X[0][1]));
    assertFalse(streams.swap(scope.compile(MODEL), OtherModel.RESET));
    assertOutput(1, 0, streams.step("a", X[1][0]));
  }

  @Test
  void aSnapshotIsAdopted() {
    streams.step("a", X[0][0]);
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    streams.snapshot(bytes);
    KeyedStreams next = retrained.keyedStreams(9);
    assertTrue(next.restore(new ByteArrayInputStream(bytes.toByteArray()), OtherModel.ADOPT));
    assertEquals(other.adopt(first), next.state("a").orElseThrow());
  }
}
