"""PyTorch's recorded float64 answers: those that fixtures/pytorch ships, and 40 larger stacks."""

import itertools
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.serving import FIXTURES
from toolz import pipe

import dflow as d

pytestmark = pytest.mark.usefixtures("plan")

CELLS = {
    "lstm": d.lstm,
    "lstm_projected": partial(d.lstm, projection=3),
    "gru": d.gru,
    "rnn_tanh": d.rnn,
    "rnn_relu": partial(d.rnn, activation="relu"),
}
LARGER = list(map("-".join, itertools.product(CELLS, "13", ("uni", "bi"), ("full", "ragged"))))
ACTIVATIONS = "relu leaky_relu elu gelu silu tanh sigmoid hard_sigmoid softplus softmax log_softmax"
LAYERS = {
    "causal": d.conv1d(2, 3, dilation=2, name="s"),
    "causal_strided": d.conv1d(2, 3, stride=2, name="s"),
    "same": d.conv1d(2, 3, dilation=2, padding="same", name="s"),
    "valid_strided": d.conv1d(2, 3, stride=2, dilation=2, padding="valid", name="s"),
    "layer_norm": d.layer_norm(epsilon=0.01, name="s"),
    "embedding": d.embedding(2, name="s"),
    **{kind: d.dense(2, activation=kind, name="s") for kind in ACTIVATIONS.split()},
    **{kind: d.chain(d.dense(2, name="s"), d.pool(kind)) for kind in ("mean", "max", "sum")},
}


def shipped(kind):
    """Each case's arrays by name."""
    cases = {}
    for key, array in sorted(load_file(FIXTURES / f"pytorch/{kind}.safetensors").items()):
        case, name = key.split("/")
        cases.setdefault(case, {})[name] = array
    return cases


SHIPPED = {kind: shipped(kind) for kind in ("stacks", "layers", "losses")}


def compiled(scope, blueprint, case):
    params = {f"s.{key}": case[key] for key in case if key.startswith(("weight", "bias"))}
    return scope.compile(d.Model(blueprint, params))


def by_key(gradients):
    return {f"d_{name[2:]}": value for name, value in gradients.items()}


def assert_recorded(found, case, given):
    """Every array is either given or found, to 1e-4 of its largest value."""
    weights = {key for key in case if key.startswith(("weight", "bias"))}
    assert found.keys() == case.keys() - {"x", "lengths", *given, *weights}
    for key, value in found.items():
        assert np.shape(value) == case[key].shape and case[key].any(), key
        bound = 1e-4 * abs(case[key]).max()
        np.testing.assert_allclose(value, case[key], rtol=0, atol=bound, err_msg=key)


def check_stack(scope, name, case):
    cell, layers, sides, _ = name.split("-")
    width = case["c0" if "c0" in case else "h0"].shape[-1]
    direction = {"uni": "forward", "bi": "both"}[sides]
    stack = CELLS[cell](width, layers=int(layers), direction=direction, name="s")
    network = compiled(scope, stack(d.sequence(case["x"].shape[-1])), case)
    entries = [entry for entry in "hc" if f"{entry}0" in case]
    first = {f"s.{entry}": case[f"{entry}0"] for entry in entries}

    *trained, pullback = network.vjp(case["x"], case["lengths"], first)
    gradients = pullback(case["d_y"], {f"s.{entry}": case[f"d_{entry}n"] for entry in entries})
    found = {"d_x": gradients.inputs} | by_key(gradients.params)
    found |= {f"d_{entry}0": gradients.state[f"s.{entry}"] for entry in entries}
    for y, last in trained, network.run(case["x"], case["lengths"], first):
        results = {"y": y} | {f"{entry}n": last[f"s.{entry}"] for entry in entries}
        assert_recorded(found | results, case, {"h0", "c0", "d_y", "d_hn", "d_cn"})


def test_no_case_is_lost():
    assert len(SHIPPED["stacks"]) == 4 * len(CELLS) and len(SHIPPED["losses"]) == 6
    assert SHIPPED["layers"].keys() == LAYERS.keys()


@pytest.mark.parametrize("name", SHIPPED["stacks"])
def test_stacks(scope, name):
    check_stack(scope, name, SHIPPED["stacks"][name])


@pytest.mark.parametrize("name", LARGER)
def test_larger_stacks(scope, reference_data, name):
    check_stack(scope, name, dict(np.load(reference_data / "golden" / f"{name}.npz")))


@pytest.mark.parametrize("name", LAYERS)
def test_layers_on_a_ragged_batch(scope, name):
    case, source = SHIPPED["layers"][name], d.tokens(6) if name == "embedding" else d.sequence(3)
    network = compiled(scope, LAYERS[name](source), case)
    y, _, pullback = network.vjp(case["x"], case["lengths"])
    gradients = pullback(case["d_y"])
    found = by_key(gradients.params) | ({} if name == "embedding" else {"d_x": gradients.inputs})
    for result in y, network(case["x"], case["lengths"]):
        assert_recorded(found | {"y": result}, case, {"d_y"})


@pytest.mark.parametrize("name", SHIPPED["losses"])
def test_losses_on_a_ragged_batch(scope, name):
    case, (kind, _, weighted) = SHIPPED["losses"][name], name.partition("-")
    network = compiled(scope, pipe(d.sequence(3), d.dense(4, name="s")), case)
    options = {"class_weights": [0.5, 1, 2, 4], "ignore": 1} if weighted else {}
    value, gradients = network.grad(
        case["x"], case["y"], loss=kind, lengths=case["lengths"], **options
    )
    assert_recorded({"loss": value} | by_key(gradients), case, {"y"})
