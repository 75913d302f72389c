"""Damaged and absurd files are refused quickly, by Python and Java alike, and crash neither.

DFLOW_SEEDS=1000:4000 runs those seeds in place of the usual few.
"""

import contextlib
import json
import math
import os
import re
import struct
import time
import warnings

import jpype
import numpy as np
import pytest
import safetensors
from support import normal, random_inputs, random_model
from support.mutations import (
    changed_bytes,
    changed_json,
    changed_tensors,
    changed_text,
    checksummed,
    model_file,
    pick,
    places,
)
from support.networks import nested_networks
from support.random_expressions import Expression
from support.random_graphs import RandomGraph
from support.serving import FIXTURES

import dflow as d
from dflow._jvm import bridge

SEEDS = range(*map(int, os.environ.get("DFLOW_SEEDS", "0:10").split(":")))
MOST = 500_000_000


@pytest.fixture
def path(scope, tmp_path):
    return tmp_path / "stored"


def outcomes(in_python, in_java):
    """Each reader's value, or else its message. Any other kind of error fails the test."""
    results = []
    for read, refusal in (
        (in_python, d.FormatError),
        (in_java, jpype.JClass("dflow.FormatException")),
    ):
        start = time.thread_time()
        try:
            results.append(read())
        except refusal as error:
            results.append(str(error))
        # Not a benchmark: a reader that believed a size would take minutes.
        assert time.thread_time() - start < 5
    return results


def load(path):
    in_java = jpype.JClass("java.io.File")(str(path)).toPath()
    return outcomes(lambda: d.load(path), lambda: jpype.JClass("dflow.Model").load(in_java))


def load_state(content):
    in_java = jpype.JClass("dflow.State")
    return outcomes(lambda: d.State.from_bytes(content), lambda: in_java.fromBytes(content))


def works(call, *arguments, **options):
    """False if the arguments do not fit each other. Any other kind of error fails the test."""
    try:
        call(*arguments, **options)
    except d.ShapeError:
        return False
    return True


def metadata(blueprint, history="[]"):
    return {"dflow.version": "1", "dflow.blueprint": blueprint, "dflow.history": history}


def fitting_tensors(blueprint, random):
    """What the engine would want, so that a changed blueprint is not refused for its tensors."""
    with contextlib.suppress(d.FormatError):
        parameters = bridge.call("parse", blueprint).parameters()
        if len(parameters) < 200 and all(each.size() < 10**5 for each in parameters):
            names = json.loads(str(jpype.JClass("com.google.gson.Gson")().toJson(parameters)))
            return {each["name"]: normal(random, *each["shape"]) for each in names}
    return None


def changed_model(model, random):
    blueprint, history, tensors = model.blueprint.to_json(), [{"epoch": 1}], dict(model.params)
    part = pick(random, ["blueprint"] * 8 + ["text", "history", "tensors", "header", "header"])
    if part == "header":
        return model_file(metadata(blueprint), tensors, lambda header: changed_json(header, random))
    if part == "blueprint":
        blueprint = json.dumps(changed_json(json.loads(blueprint), random))
        with contextlib.suppress(UnicodeError):
            tensors = fitting_tensors(blueprint, random) or tensors
    blueprint = changed_text(blueprint, random) if part == "text" else blueprint
    history = changed_json(history, random) if part == "history" else history
    tensors = changed_tensors(tensors, random) if part == "tensors" else tensors
    return model_file(metadata(blueprint, json.dumps(history)), tensors)


@pytest.mark.parametrize("drawn", ["layers", "arithmetic", "networks"])
@pytest.mark.parametrize("seed", SEEDS)
def test_mutated_models(scope, path, seed, drawn):
    random = np.random.default_rng(seed)
    if drawn == "layers":
        original = random_model(RandomGraph(random).blueprint, random)
    elif drawn == "networks":
        original = random_model(nested_networks(), random)
    else:
        original = d.init(Expression(seed, recurrent=seed % 2 == 1).blueprint())
    d.save(original, path)
    assert load(path)[1].digest() == scope.compile(original)._compiled.state.digest
    refused = worked = 0
    for _ in range(50):
        path.write_bytes(changed_model(original, random))
        model, twin = load(path)
        assert isinstance(model, str) == isinstance(twin, str), f"{model}\n{twin}"
        if isinstance(model, str):
            refused += 1
            continue
        d.save(model, path)
        again, twin = load(path)
        network = scope.compile(model)
        assert again == model and twin.digest() == network._compiled.state.digest
        assert f"{sum(each.size for each in model.params.values()):,} parameter" in repr(model)
        values = [holder[key] for holder, key in places(json.loads(model.blueprint.to_json()))]
        if all(value < 2000 for value in values if isinstance(value, int)):
            worked += works(network.vjp, random_inputs(model.blueprint, random, [2, 0]), seed=1)
    assert refused and worked


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_mutated_checkpoints(path, seed):
    random = np.random.default_rng(seed)
    with safetensors.safe_open(FIXTURES / "checkpoint-1.safetensors", "numpy") as reader:
        entries = {key: text for key, text in reader.metadata().items() if key != "dflow.digest"}
        tensors = {name: reader.get_tensor(name) for name in sorted(reader.keys())}
    resumed = 0
    for _ in range(40):
        key = pick(random, ["dflow.checkpoint", "dflow.checkpoint", "dflow.history", None])
        change = {key: json.dumps(changed_json(json.loads(entries[key]), random))} if key else {}
        arrays = tensors if key else changed_tensors(tensors, random)
        path.write_bytes(model_file({**entries, **change}, arrays))
        checkpoint, in_java = load(path)
        assert isinstance(in_java, str)
        if not isinstance(checkpoint, str):
            assert "checkpoint" in in_java and f"epoch {checkpoint.epoch} " in repr(checkpoint)
            d.save(checkpoint, path)
            assert d.load(path).model == checkpoint.model
            options = {"loss": "mse", "epochs": 4, "validation": ([[1]], [0]), "patience": 3}
            # A changed setting may rule the run out, and a changed average may make it diverge.
            with contextlib.suppress(d.OptionError, d.TrainingError), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The checkpoint was made with another")
                model = d.fit(checkpoint, [[1], [2]], [3, 5], **options, threads=1)
                resumed += len(model.history) > checkpoint.epoch
    assert 0 < resumed < 40


@pytest.fixture(scope="module")
def streaming(shared_scope):
    """The network of the stored state and snapshot, and an event for each of their rows."""
    model = d.load(FIXTURES / "stream-1.safetensors")
    network = shared_scope.compile(model)
    return network, np.ones((4, model.blueprint._graph.inputs["x"].shape.width))


@pytest.mark.parametrize("seed", SEEDS)
def test_mutated_states_and_snapshots(streaming, path, seed):
    random, (network, events) = np.random.default_rng(seed), streaming
    stored, snapshot = ((FIXTURES / f"{name}-1.bin").read_bytes() for name in ("state", "snapshot"))
    stepped = restored = 0
    for _ in range(40):
        content = changed_bytes(stored, random)
        state, twin = load_state(content)
        assert isinstance(state, str) == isinstance(twin, str), f"{state}\n{twin}"
        if not isinstance(state, str):
            assert state.to_bytes() == bytes(twin.toBytes())
            stepped += works(network.step, events, state)

        streams = network.keyed_streams()
        streams.step(["mine"], events[:1])
        mine = streams.state("mine")
        path.write_bytes(changed_bytes(snapshot, random))
        try:
            streams.restore(path)
        except (d.FormatError, d.ShapeError):
            assert streams.counters()["keys"] == 1 and streams.state("mine") == mine
        else:
            assert streams.state("mine") is None
            held = [state for state in map(streams.state, range(4)) if state]
            assert all(np.isfinite(entry).all() for state in held for entry in state.values())
            restored += bool(held) and works(streams.step, range(4), events)
    assert 0 < stepped < 40 and 0 < restored < 40


def node(name, kind, inputs=(), /, **options):
    return {"name": name, "kind": kind, "inputs": list(inputs), "options": options}


def series(count, kind, first=None, times=1, **options):
    """An input, and so many nodes that each read the one before."""
    nodes = [node(str(at + 1), kind, [str(at)] * times, **options) for at in range(count)]
    return [first or node("0", "sequence", width=1), *nodes]


def scans(count, step, width=1):
    options = {"state": {"h": width}, "direction": "backward", "initial": False}
    return series(count, "scan", step={"nodes": step}, **options)


def plain_step(*middle, width=1):
    """A step that gives its state, or what `middle` makes of it."""
    last = middle[-1]["name"] if middle else "state.h"
    result = node("outputs", "outputs", [last, last], names=["y", "next.h"])
    return [node("state.h", "vector", width=width), *middle, result]


def nested(depth):
    return scans(1, nested(depth - 1) if depth else plain_step())


GRU = {"reset": "after", "dropout": 0, "direction": "both"}
CONVOLUTION = {"width": 1, "stride": 1, "padding": "causal", "activation": None}
LONG = [node(f"{at + 1}", "add", [f"{at}" if at else "state.h"]) for at in range(1900)]

ABSURD = {
    "a width": (series(1, "dense", width=10**12, activation=None), "width must be|'width' of"),
    "a parameter": (series(1, "gru", width=10**5, layers=1, **GRU), "limit"),
    "parameters that are not there": (
        series(9, "dense", width=20_000, activation=None),
        "1.weight",
    ),
    "a stack": (series(1, "gru", width=1, layers=1001, **GRU), "layers must be"),
    "a vast stack": (series(1, "gru", width=1, layers=10**9, **GRU), "10,000|'layers' of"),
    "many stacks": (series(1999, "gru", width=1, layers=1000, **GRU), "10,000"),
    "many nodes": (series(50_000, "reverse"), "limit is 50,000"),
    "many long steps": (scans(30, plain_step(*LONG)), "50,000"),
    "steps": (
        series(1, "repeat", node("0", "vector", width=1), steps=2**32 + 1),
        "steps must be|'steps' of",
    ),
    "nesting": (nested(20), "nested too deeply"),
    "a vocabulary": (
        series(1, "embedding", node("0", "tokens", vocabulary=MOST), width=2, word_dropout=0),
        "limit",
    ),
    "a history": (series(9, "conv1d", kernel=2, dilation=MOST // 2, **CONVOLUTION), "limit"),
    "many joins": ([*series(1998, "add", times=50), node("end", "vector", width=1)], "no output"),
    "doubling": (series(100, "concat", times=2), "limit"),
    "wide scans": (scans(1999, plain_step(width=10**8), width=10**8), "limit"),
    "a name": ([node("x" * 10**6, "vector", width=1)], "name must be|printable name"),
}


@pytest.mark.parametrize("name", ABSURD)
def test_absurd_blueprints(path, name):
    nodes, message = ABSURD[name]
    path.write_bytes(model_file(metadata(json.dumps({"nodes": nodes})), {}))
    for outcome in load(path):
        assert re.search(message, outcome)


def test_names_beyond_ascii_load_in_both(path):
    blueprint = d.dense(1, name="é😀\\ud800")(d.embedding(1)(d.category(["😀", "\ud800"])))
    d.save(d.init(blueprint), path)
    model, twin = load(path)
    assert model == d.init(blueprint) and list(twin.outputNames()) == ["é😀\\ud800"]


def test_what_would_not_load_is_not_saved(path):
    with pytest.raises(d.FormatError, match=r"would not load.*the limit is 10,000"):
        d.save(d.init(d.chain(*[d.rnn(1, layers=1000)] * 11)(d.sequence(1))), path)
    assert not path.exists()


def claiming(shape, *names):
    """A change of header to tensors of this shape, which all start at the first byte."""
    tensor = {"dtype": "F32", "shape": shape, "data_offsets": [0, 4 * math.prod(shape)]}
    return lambda header: {"__metadata__": header["__metadata__"], **dict.fromkeys(names, tensor)}


def test_absurd_headers(path):
    entries = metadata(d.vector(1).to_json())
    for content, hole, message in [
        (struct.pack("<Q", 2**63) + b"{}", 0, "damaged"),
        (struct.pack("<Q", 10**9) + b"{", 10**9, "damaged"),
        (struct.pack("<Q", 10**6) + b"[" * 10**6, 0, "damaged"),
        (model_file(entries, {}, claiming([MOST], "a")), 0, "truncated"),
        (model_file(entries, {}, claiming([2**62, 0], "a")), 0, "damaged"),
        (model_file(entries, {}, claiming([2**17, 2**17], "a")), 2**36, "500,000,000|2 GB"),
        (model_file(entries, {}, claiming([10**7], *map(str, range(10**4)))), 4 * 10**7, "damaged"),
        (
            model_file({**entries, "dflow.version": "3"}, {}, claiming([MOST // 2], "a")),
            10**9,
            "Upgrade",
        ),
        (model_file(entries, {}, claiming([0], "\ud800")), 0, "damaged or"),
        (model_file(metadata("[" * 10**6), {}), 0, "not valid"),
        (model_file({**entries, "dflow.history": "[" * 10**6}, {}), 0, "Cannot load"),
    ]:
        path.write_bytes(content)
        os.truncate(path, len(content) + hole)  # A hole takes no room on the disk.
        for outcome in load(path):
            assert re.search(message, outcome)
    path.unlink()


@pytest.mark.parametrize(
    "counts",
    [
        [2**31 - 1],
        [1, 2**31 - 1],
        [1, 2, 0x610061, 2**31 - 1, 2**31 - 1, 0],
        [1, 2, 0x610061, 1, MOST, 1],
        [1, 2, 0x610061, 1, 1, 2**31 - 1],
        [1, 2, 0x610061, 0, 1, 2**31 - 1],
        [0, 0, 0],
    ],
    ids=["entries", "name", "no rows", "width", "rows", "no depth", "surplus"],
)
def test_absurd_states_and_snapshots(streaming, path, counts):
    fields = struct.pack(f"<I32x{len(counts)}I", 1, *counts)
    for outcome in load_state(checksummed(b"DFST" + fields)):
        assert "damaged" in outcome
    path.write_bytes(checksummed(b"DFKS" + fields))
    with pytest.raises(d.FormatError, match="damaged"):
        streaming[0].keyed_streams().restore(path)


def test_a_newer_state_is_refused_by_both(scope):
    content = (FIXTURES / "state-1.bin").read_bytes()
    for outcome in load_state(checksummed(b"DFST\2" + content[5:-4])):
        assert "version 2" in outcome and "Upgrade" in outcome
