"""What Java's keyed streams add to Python's."""

import os

import numpy as np
import pytest
from support import assert_close, random_inputs, random_model, reference, run_command
from support.java import java, loaded
from support.serving import mixed
from toolz import pipe

import dflow as d
from dflow._jvm import start


@pytest.fixture
def streams(tmp_path, shared_scope):
    with java("Scope").cpu(2) as scope:
        yield lambda model: scope.compile(loaded(model, tmp_path / "model")).keyedStreams(9)


def running_total(width):
    return d.scan(lambda x, old: (old["sum"] + x, {"sum": old["sum"] + x}), state={"sum": width})


def step_each(store, keys, events):
    listed = java("java.util.List").of
    return list(store.stepEach(listed(*keys), listed(*events)))


def test_events_of_every_kind(streams, random):
    model, event = random_model(mixed(), random), java("Event")
    x = random_inputs(model.blueprint, random)
    row = int(np.argmax([len(words) for words in x["word"]]))

    def events(day):
        for word, signal in zip(x["word"][row], x["signal"][row], strict=True):
            parts = {
                "word": event.category(str(word)),
                "signal": event.vector(np.float32(signal)),
                "site": event.vector(np.float32(x["site"][row])),
                "day": event.category(day),
            }
            yield event.of(parts)

    good = list(events(int(x["day"][row])))
    given = [next(events(4)), event.vector(1.0), *good]
    first, second, *rest = step_each(streams(model), ["k"] * len(given), given)
    assert "'day' expects an id from 0 to 3, got the id 4" in str(first.reason())
    assert "Event.of" in str(second.reason())
    expected = reference.run(model.blueprint, model.params, x)[0][row]
    assert_close([outcome.outputs()["now"][:] for outcome in rest], expected["now"])


def test_an_overflow_spoils_only_its_own_event(streams):
    total = running_total(2)
    model = d.init(pipe(d.sequence(2), total, d.labels(["left", "right"])))
    rows = [("a", 3e38, 0), ("b", 1, 2), ("c", 0, 3e38), ("a", 3e38, 0), ("c", 0, 3e38)]
    rows += [("b", 5, 0), ("a", -3e38, 1)]
    events = [java("Event").vector(np.float32(row[1:])) for row in rows]
    outcomes = step_each(streams(model), [row[0] for row in rows], events)
    assert ["overflow" in str(each.describe()) for each in outcomes] == [0, 0, 0, 1, 1, 0, 0]
    assert [(list(each.output()), str(each.label())) for each in outcomes[5:]] == [
        ([6, 2], "left"),
        ([0, 1], "right"),
    ]


FULL = """
import dflow.*;
import java.io.*;
import java.nio.file.*;

public class Full {
  public static void main(String[] arguments) throws Exception {
    Network net = Scope.cpu(1).compile(Model.load(Path.of("model")));
    KeyedStreams store = net.keyedStreams(1_000_000);
    for (int key = 0; key < 20_000; key++) store.step("" + key, new float[] {key});
    store.snapshot(Path.of("snapshot"));
    store.step("7", new float[] {1});
    store.restore(Path.of("snapshot"), OtherModel.REFUSE);
    System.out.println(store.step("7", new float[] {100})[0]);
    try (RandomAccessFile file = new RandomAccessFile("snapshot", "rw")) {
      file.setLength(file.length() - 9);
    }
    try (InputStream stream = new BufferedInputStream(new FileInputStream("snapshot"))) {
      store.restore(stream, OtherModel.REFUSE);
    } catch (FormatException error) {
      System.out.println(store.step("7", new float[] {100})[0] + " " + store.counters().keys());
    }
  }
}
"""


def test_a_store_that_fills_the_heap_restores_its_snapshot_and_survives_a_bad_one(tmp_path):
    total = running_total(1000)
    d.save(d.init(total(d.sequence(1))), tmp_path / "model")  # 20,000 keys take 83 MB.
    (tmp_path / "Full.java").write_text(FULL, "utf-8")
    (tmp_path / "temporary").mkdir()
    options = ["-Xmx128m", "-Djava.io.tmpdir=temporary", "-cp", os.pathsep.join(start.jars())]
    output = run_command(["java", *options, "Full.java"], cwd=tmp_path)
    assert output == "107.0\n207.0 20000\n"
    assert not list(tmp_path.glob("temporary/*.keys"))
