"""Streams from Python. jvm/cpu tests the keyed store's own rules, which both languages share."""

import enum
import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import jpype
import numpy as np
import pytest
from support import assert_close, normal, random_inputs, random_model, reference, run_python
from support.serving import CAUSAL, FIXTURES, mixed, whole
from toolz import curried, pipe

import dflow as d


@pytest.fixture
def model(random):
    return random_model(CAUSAL, random)


@pytest.fixture
def net(scope, model):
    return scope.compile(model)


@pytest.fixture
def doubling(scope):
    """Its next state and output are 2 * (x + state) + 4."""
    model = d.init(d.rnn(1, activation="relu")(d.sequence(1)))
    params = {name: 0 * value + 2 for name, value in model.params.items()}
    return scope.compile(d.Model(model.blueprint, params))


def test_any_cutting_through_bytes_gives_the_whole(net, model, random):
    x = normal(random, 3, 20, 3)
    for _ in range(10):
        cuts = [np.split(row, np.sort(random.integers(0, 21, size=5))) for row in x]
        state, outputs = None, []
        for pieces in zip(*cuts, strict=True):
            y, state = net.run(list(pieces), state=state)
            state = d.State.from_bytes(state.to_bytes())
            outputs.append(y)
        assert_close([np.concatenate(row) for row in zip(*outputs, strict=True)], whole(model, *x))


def test_version_one_is_what_java_wrote(scope):
    case = json.loads((FIXTURES / "stream-1.json").read_text())
    x, y = np.array(case["x"]), np.array(case["y"])
    net = scope.compile(d.load(FIXTURES / "stream-1.safetensors"))
    content = (FIXTURES / "state-1.bin").read_bytes()
    state = d.State.from_bytes(content)
    assert state.to_bytes() == content
    assert_close(net.step(x[:, 5], state)[0], y[:, 5])
    streams = net.keyed_streams()
    assert streams.restore(FIXTURES / "snapshot-1.bin")
    assert_close(streams.step(range(4), x[:, 5]), y[:, 5])


def test_damaged_and_newer_bytes_are_refused(net):
    content = net.step(np.ones((1, 3)))[1].to_bytes()
    for position, byte in enumerate(content):
        for damaged in (
            content[:position],
            content[:position] + bytes([byte ^ 64]) + content[position + 1 :],
        ):
            with pytest.raises(d.FormatError):
                d.State.from_bytes(damaged)
    with pytest.raises(d.FormatError, match="Upgrade dflow"):
        d.State.from_bytes(content[:4] + b"\2" + content[5:])
    with pytest.raises(d.OptionError, match="must be bytes"):
        d.State.from_bytes("text")
    with pytest.raises(d.OptionError, match="no model"):
        d.State({"gru.h": np.zeros((1, 1, 4))}).to_bytes()


def test_a_state_belongs_to_its_model(scope, net, model, random):
    x = normal(random, 1, 3)
    state = pickle.loads(pickle.dumps(net.step(x)[1]))
    twin = scope.compile(d.Model(CAUSAL, dict(model.params)))
    assert twin.step(x, state)[1] == net.step(x, state)[1]
    other = scope.compile(random_model(CAUSAL, random))
    with pytest.raises(d.ShapeError, match="another model"):
        other.step(x, state)
    with pytest.raises(d.ShapeError, match="another model"):
        other.keyed_streams().put("k", state)
    assert other.step(x, dict(state))[1].digest != state.digest


def test_a_stream_is_lazy_and_outlasts_a_bad_item(net, model, random):
    x = normal(random, 6, 3)
    expected = whole(model, x)[0]
    assert_close(pipe(itertools.cycle(x), net.stream, curried.take(6), list), expected)
    assert_close(list(net.stream(x[:, None])), expected[:, None])
    items = iter([x[0], [0, np.nan, 0], *x[1:]])
    stream = net.stream(items)
    next(stream)
    with pytest.raises(d.ShapeError, match="nan"):
        next(stream)
    assert_close(next(stream), expected[1])
    assert_close(list(net.stream(items, stream.state)), expected[2:])


def test_a_stream_refuses_a_wrong_state_before_it_takes_an_item(scope, net, random):
    state = net.step(np.ones((1, 3)))[1]
    with pytest.raises(d.ShapeError, match="another model"):
        scope.compile(random_model(CAUSAL, random)).stream([], state)
    with pytest.raises(d.OptionError, match=r"State\.from_bytes"):
        net.stream([], state.to_bytes())


def test_a_stream_outlasts_an_overflow_and_a_lone_number(doubling):
    stream = doubling.stream([[1], [3e38], 2, [3]])
    assert next(stream) == 6
    for fault in ("state overflow", r"items of shape \[1\], got a lone value"):
        with pytest.raises(d.ShapeError, match=fault):
            next(stream)
    assert next(stream) == 22


def test_the_initial_state_of_java_starts_a_stream(net, model, random, tmp_path):
    d.save(model, tmp_path / "model")
    path = jpype.JClass("java.io.File")(str(tmp_path / "model")).toPath()
    initial = jpype.JClass("dflow.Model").load(path).initialState().toBytes()
    x = normal(random, 2, 3)
    assert_close(list(net.stream(x, d.State.from_bytes(bytes(initial)))), whole(model, x)[0])


def test_streaming_names_the_layer_that_needs_the_future(scope):
    net = scope.compile(d.init(d.conv1d(2, 3, padding="same", name="peek")(d.sequence(1))))
    for start in (lambda: net.stream([]), net.keyed_streams):
        with pytest.raises(d.OptionError, match="'peek' looks ahead"):
            start()


def test_interleaved_keys_with_every_kind_of_input(scope, random, tmp_path):
    model = random_model(mixed(), random)
    lengths = [7, 1, 12, 4]
    x = random_inputs(model.blueprint, random, lengths)
    expected, _ = reference.run(model.blueprint, model.params, x)
    net, names = scope.compile(model), ["", "é\0", "🙂", 7]

    def event(key, step):
        return {
            name: x[name][key][step] if name in ("word", "signal") else x[name][key] for name in x
        }

    streams, clocks = net.keyed_streams(), [itertools.count() for _ in lengths]
    for keys in np.split(random.permutation(np.repeat(range(4), lengths)), [1, 1, 9, 14]):
        places = [(key, next(clocks[key])) for key in keys]
        events = {name: [event(*place)[name] for place in places] for name in x}
        y = streams.step([names[key] for key in keys], events)
        for row, (key, step) in enumerate(places):
            assert_close(y["now"][row], expected[key]["now"][step])
            if step == lengths[key] - 1:
                assert_close(y["level"][row], expected[key]["level"])
        streams.snapshot(tmp_path / "snapshot")
        streams = net.keyed_streams()
        streams.restore(tmp_path / "snapshot")
    alone = [y["now"] for y in net.stream(event(0, step) for step in range(7))]
    assert_close(alone, expected[0]["now"])


def test_equal_keys_share_a_stream(doubling):
    site, code = enum.Enum("Site", {"NORTH": "n"}, type=str), enum.Enum("Code", {"A": 7}, type=int)
    keys = ["n", site.NORTH, np.str_("n"), "7", code.A, np.uint8(7)]
    assert doubling.keyed_streams().step(keys, np.ones((6, 1))).ravel().tolist() == [6, 18, 42] * 2


def test_bad_events_leave_every_state(doubling):
    streams = doubling.keyed_streams()
    assert streams.step(["a", "b", "a"], [[1], [2], [3]]).tolist() == [[6], [8], [22]]
    for keys, x, fault in [
        (["a", "c"], [[1], [np.nan]], "nan at row 1"),
        (["a"], [[1, 2]], "width is 2"),
        (["a", "b"], [[1]], "got 2 for 1"),
        (["a", 1.5], [[1], [1]], "a string or a whole number"),
        (["a", "\udc80"], [[1], [1]], "valid Unicode"),
        ("ab", [[1], [1]], "a list of keys"),
        (["a", "c", "b", "b"], [[1], [1], [1e38], [1e38]], "row 3 makes its key's state overflow"),
    ]:
        with pytest.raises(d.Error, match=fault):
            streams.step(keys, x)
    assert [streams.state(key)["rnn.h"].item() for key in "ab"] == [22, 8]
    assert streams.state("c") is None
    assert streams.counters()["rejected"] == 7


@pytest.mark.parametrize("expiry", [60, timedelta(minutes=1), np.timedelta64(60 * 10**9, "ns")])
def test_bounds_expiry_reset_and_moving_a_state(net, model, random, expiry):
    x, now = normal(random, 3, 3), 0
    streams = net.keyed_streams(capacity=3, expiry=expiry, clock=lambda: now)
    streams.step(["evicted", "idle", "reset"], x)
    now = 60
    streams.put("moved", net.run([x[:2]])[1])
    assert streams.reset("reset") and not streams.reset("evicted")
    now = 60.001
    assert_close(streams.step(["moved", "idle"], x[[2, 0]]), whole(model, x)[0][[2, 0]])
    assert_close(net.step(x[1:2], streams.state("idle"))[0], whole(model, x)[0][1:2])
    streams.reset_all()
    counts = {"keys": 0, "events": 5, "rejected": 0, "evicted": 1, "expired": 1, "reset": 3}
    assert streams.counters() == counts


def test_snapshots_that_cannot_be_used(net, tmp_path):
    streams = net.keyed_streams()
    streams.step(["kept"], np.ones((1, 3)))
    with pytest.raises(d.ShapeError, match=r"another model.*other_model="):
        streams.restore(FIXTURES / "snapshot-1.bin")
    with pytest.raises(d.FormatError, match="not a dflow snapshot"):
        streams.restore(FIXTURES / "state-1.bin")
    with pytest.raises(FileNotFoundError):
        streams.restore(tmp_path / "absent")
    with pytest.raises(d.FileError, match="snapshot: No such file or directory"):
        streams.snapshot(tmp_path / "absent" / "snapshot")
    assert streams.state("kept")
    assert not streams.restore(FIXTURES / "snapshot-1.bin", other_model="reset")
    assert streams.state("kept") is None


def test_eight_threads_get_what_they_get_alone(net, random):
    def work(x):
        return np.array(list(net.stream(x)))

    x = normal(random, 8, 200, 3)
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(work, x)), list(map(work, x)))


@pytest.mark.heavy
@pytest.mark.cpu
def test_resident_memory_stays_flat_over_five_million_events():
    sizes = run_python("""
        import psutil
        random = np.random.default_rng(0)
        net = d.scope(threads=1).compile(d.init(d.lstm(16)(d.sequence(3))))
        streams, x = net.keyed_streams(capacity=100_000), np.ones((1000, 3), np.float32)
        for million in range(6):
            for call in range(1000):
                streams.step(random.integers(100_000, size=1000).tolist(), x)
            print(psutil.Process().memory_info().rss)
        assert streams.counters()["keys"] == 100_000
    """)
    first, *later = map(int, sizes.split())
    assert max(later) - first < 15e6, sizes


def test_a_store_swaps_its_model_and_adopts_a_snapshot(scope, random, tmp_path):
    old, new = (random_model(CAUSAL, random) for _ in range(2))
    x, retrained = normal(random, 2, 3), scope.compile(new)
    streams = scope.compile(old).keyed_streams()
    streams.step(["a"], x[:1])
    streams.snapshot(tmp_path / "snapshot")
    with pytest.raises(d.ShapeError, match=r"belongs to another model.*adopt"):
        streams.swap(retrained)
    unlike = scope.compile(d.init(d.gru(2)(d.sequence(1))))
    with pytest.raises(d.ShapeError, match=r"cannot adopt.*gru.h: 1 x 2"):
        streams.swap(unlike, other_model="adopt")
    with pytest.raises(d.OptionError, match="a Network"):
        streams.swap(new)
    _, state = reference.run(old.blueprint, old.params, {"x": [x[:1]]})
    expected, _ = reference.run(new.blueprint, new.params, {"x": [x[1:]]}, state)
    assert streams.swap(retrained, other_model="adopt")
    assert_close(streams.step(["a"], x[1:]), expected[0])
    assert streams.restore(tmp_path / "snapshot", other_model="adopt")
    assert_close(streams.step(["a"], x[1:]), expected[0])
    assert not streams.swap(unlike, other_model="reset") and streams.state("a") is None
    assert streams.step(["a"], [[1.0]]).shape == (1, 2)
