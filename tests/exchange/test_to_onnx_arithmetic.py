"""Arithmetic, inner shapes and own cells, exported and run in ONNX Runtime."""

import json
from functools import partial

import numpy as np
import pytest
from scipy import special
from support import ROOT, assert_close, normal, pad, random_model
from support.networks import CELLS
from support.onnx_runtime import assert_exports, exported, padded, run
from support.random_expressions import Expression
from support.random_graphs import RandomGraph
from toolz import pipe

import dflow as d
from dflow._blueprint.kinds import CHOICES, KINDS
from dflow._blueprint.layer import operate
from dflow._blueprint.node import INPUTS
from dflow._exchange.onnx.writing.file import RULES

TABLE = json.loads((ROOT / "dflow/_blueprint/kinds.json").read_bytes())
DIRECTIONS = CHOICES["direction"]
X, GRID, V = d.sequence(3), d.sequence((2, 3, 4)), d.vector(4, name="v")
EDGES = np.float32([np.nan, np.inf, -np.inf, 0, 1, -1, 2, -3, 0.5, -0.25, 1e-20, 30, -1e30])


def test_every_kind_of_node_but_those_of_letters_has_a_rule():
    without = {"word_feature", "characters"}
    assert KINDS.keys() - RULES.keys() == {*INPUTS, "outputs", *without}


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_random_expressions_give_what_numpy_does(tmp_path, seed, recurrent):
    expression = Expression(seed, recurrent)
    data, model = expression.data(), d.init(expression.blueprint())
    x, lengths = padded(model.blueprint, data)
    found = run(exported(model, tmp_path), x | {"lengths": lengths["x"]})["y"]
    np.testing.assert_allclose(found, pad(expression.expected(data)), 2e-5, 2e-5, equal_nan=False)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("seed", range(60, 70))
def test_random_steps_in_every_direction_with_state(scope, tmp_path, random, seed, direction):
    cell = Expression(seed, recurrent=True).blueprint(direction)
    both = d.outputs(steps=cell, whole=d.abbreviate()(cell))
    assert_exports(scope, tmp_path, both, random, state=True)


def exportable(seed):
    """The first graph from a seed on that has a scan, and nothing that ONNX lacks."""
    random = np.random.default_rng(seed)
    while True:
        graph = RandomGraph(random)
        nodes = json.loads(graph.blueprint.to_json())["nodes"]
        kinds = {"projection" if n["options"].get("projection") else n["kind"] for n in nodes}
        steps = all(map(any, graph.lengths.values()))
        if "scan" in kinds and steps and not kinds & {"projection", "word_feature"}:
            return graph, random


@pytest.mark.parametrize("seed", range(30))
def test_scans_among_other_layers(scope, tmp_path, seed):
    graph, random = exportable(seed)
    assert_exports(scope, tmp_path, graph.blueprint, random, graph.lengths, state=seed % 2 == 0)


def gain(x):
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 0.1) * d.parameter(x.width, name="h")


def networks():
    both, table = d.gru(2, direction="both")(GRID), d.parameter((2, 4), name="y")
    encoder, flat = d.gru(3)(GRID), d.gru(2, direction="both")(X)

    def step(x, state):
        h = np.tanh(
            d.block(gain)(d.dense(3, bias=False)(x)) + state["h"] * d.parameter(3, name="h")
        )
        return h * np.sum(table * V, axis=(-2, -1)), {"h": h, "count": state["count"] + 1}

    def constant_step(x, state):
        return d.parameter(2), {"h": d.parameter(3) + 1}

    def leaky(x, state):
        return x, {"h": np.tanh(x + state["h"])}

    own = partial(d.scan, step, state={"h": (2, 3, 3), "count": 1})
    cells = {k: v for k, v in CELLS.items() if "project" not in k}
    return {
        **{
            f"{name} {direction}": cell(3, layers=2, direction=direction)(GRID)
            for (name, cell), direction in zip(cells.items(), DIRECTIONS * 2, strict=True)
        },
        **{
            f"{padding} by {stride}": d.conv1d(3, 3, stride=stride, padding=padding)(GRID)
            for padding in CHOICES["padding"]
            for stride in (1, 2)
        },
        **{f"pool {kind}": d.pool(kind)(GRID) for kind in CHOICES["pool"]},
        **{
            f"scan {direction}": d.abbreviate()(own(direction=direction)(GRID))
            for direction in DIRECTIONS
        },
        "one position": pipe(d.sequence((1, 3)), d.conv1d(2, 2), d.lstm(2), d.abbreviate()),
        "stepwise": pipe(
            GRID,
            *(d.dense(5, activation="softmax", bias=False), d.affine([1, 2, 3, 4, 5], 1)),
            *(d.layer_norm(epsilon=0.1), d.dropout(0.5), d.columns(1, 3), d.labels(["a", "b"])),
        ),
        "time": pipe(
            GRID, d.reverse(), d.pool("first"), d.unflatten(2), d.gru(2), d.pool("sum"), d.repeat(2)
        ),
        "decoder": d.gru(3, initial=d.final_state(encoder))(d.reverse()(GRID)),
        "scan from an encoder": own(initial=d.final_state(encoder))(GRID),
        "encoder that is a scan": d.gru(3, initial=d.final_state(d.scan(leaky, state={"h": 3})(X)))(
            X
        ),
        "shared scan": pipe(d.sequence((2, 3, 3)), *[d.shared(own(direction="sum"))] * 2),
        "scan of nothing": d.scan(constant_step, state={"h": 3})(X),
        "scan of a fixed sequence": d.concat(d.rnn(2)(d.repeat(2)(table)), V * table),
        "joins": d.concat(
            d.add(GRID, V, d.parameter((3, 1))), d.pool("mean")(GRID), d.parameter((2, 3, 1))
        ),
        "fixed outputs": d.outputs(
            y=pipe(table, d.dense(3), d.layer_norm()), noisy=d.dropout(0.5)(table), more=V + 1
        ),
        "blocks": pipe(X, d.block(gain), d.block(lambda x: d.block(gain)(x) + d.dense(1)(x))),
        "directions kept": d.abbreviate()(
            np.swapaxes(d.reshape((6, 4))(np.exp(both / 2) * table[..., 0, :]), -1, -2)[
                ..., ::-1, 1:
            ]
        ),
        "directions of columns": d.abbreviate()(
            d.concat(flat[..., [3, 0, 2]] + 1, d.block(abs)(flat))
        ),
        "directions lost": d.abbreviate()(
            d.concat(
                flat * flat,
                flat + V,
                d.add(flat),
                np.cumsum(flat, axis=-1),
                np.sort(flat),
                flat[..., 3:] * [1, 2],
                flat @ np.eye(4),
                np.max(flat, axis=-1),
                d.labels([*"abcd"])(flat),
            )
        ),
    }


@pytest.mark.parametrize("state", [False, True])
@pytest.mark.parametrize("name", networks())
def test_networks(scope, tmp_path, random, name, state):
    assert_exports(scope, tmp_path, networks()[name], random, state=state)


def test_an_own_cell_streams(tmp_path, random):
    def step(x, state):
        h = np.tanh(d.dense(4)(x) + state["h"] @ d.parameter((4, 4)))
        return h, {"h": h}

    model = random_model(d.scan(step, state={"h": 4})(X), random)
    session, x = exported(model, tmp_path, state=True), normal(random, 2, 6, 3)
    h, ones = np.zeros((1, 2, 4), np.float32), np.ones(2, int)
    for time, expected in enumerate(d.predict(model, x).swapaxes(0, 1)):
        y, h = session.run(None, {"x": x[:, time, None], "lengths": ones, "scan.h": h})
        assert_close(y[:, 0], expected)
    y, same = session.run(None, {"x": x[:, :0], "lengths": 0 * ones, "scan.h": h})
    assert y.shape == (2, 0, 4) and np.array_equal(same, h)


def both_answers(scope, folder, function, *columns):
    """Of ONNX Runtime and of dflow. An input refuses infinities, so each is made by a division."""
    x = d.vector((len(columns), 2, *np.shape(columns[0])[1:]), missing=True)
    model = d.init(function(*(x[..., at, 0, :] / x[..., at, 1, :] for at in range(len(columns)))))
    values = np.stack(columns, axis=1)
    pairs = np.stack([np.where(np.isinf(values), np.sign(values), values), ~np.isinf(values)], 2)
    return run(exported(model, folder), {"x": pairs})["y"], scope.compile(model)(pairs)


@pytest.mark.parametrize("function", CHOICES["function"])
def test_each_function_at_the_edges_of_its_domain(scope, tmp_path, function):
    arity = len(TABLE["functions"][function])
    columns = [each.reshape(-1, 1) for each in np.meshgrid(*[EDGES] * arity)]
    found, expected = both_answers(
        scope, tmp_path, lambda *xs: operate("elementwise", *xs, function=function), *columns
    )
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=2e-7)


@pytest.mark.parametrize("function", [np.sort, np.max, np.min, np.sum, np.cumsum])
def test_nan_and_infinities_along_an_axis(scope, tmp_path, random, function):
    x = random.choice(EDGES[:-1], (200, 19), p=[0.03] * 3 + [0.91 / 9] * 9)
    with np.errstate(invalid="ignore"):
        expected = function(x, axis=-1).reshape(200, -1)
    assert 0 < np.isnan(expected).any(axis=1).mean() < 1
    for found in both_answers(scope, tmp_path, partial(function, axis=-1), x):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_missing_inputs(scope, tmp_path, random):
    x = d.sequence(2, missing=True)

    def hold(now, state):
        latest = np.where(np.isnan(now), state["latest"], now)
        return latest, {"latest": latest}

    held = d.scan(hold, state={"latest": 2})(x)
    model = d.init(d.outputs(held=held, peak=d.pool("max")(x)))
    rows = np.float32(
        [[[1, np.nan], [np.nan, 2], [3, np.nan]], [[4, np.nan], [5, 6], [np.nan] * 2]]
    )
    found = run(exported(model, tmp_path), {"x": rows, "lengths": np.array([3, 2])})
    assert found["held"].tolist() == [[[1, 0], [1, 2], [3, 2]], [[4, 0], [5, 6], [0, 0]]]
    np.testing.assert_array_equal(found["peak"], [[np.nan, np.nan], [5, np.nan]])
    np.testing.assert_equal(found, scope.compile(model)(rows, [3, 2]))


def around(centre):
    """Both sides of a number, from its neighbours in float32 outward."""
    gaps = np.geomspace(max(abs(centre) * 1e-7, 1e-30), 0.99, 2000)
    return np.r_[centre - gaps, centre + gaps]


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.expm1, np.r_[around(0), np.linspace(-100, 88, 5000)]),
        (np.log1p, np.r_[around(0), np.geomspace(1, 3e38, 5000), around(-1)[2000:]]),
        (
            special.gammaln,
            np.r_[around(0), around(1), around(2), around(-3), np.geomspace(1, 1e36, 5000)],
        ),
        (special.gammaln, np.r_[np.linspace(-40, 10, 20_001), around(-2.4570247)]),
        (partial(np.logaddexp, 0), np.linspace(-80, 80, 5000)),
    ],
    ids=["expm1", "log1p", "gammaln", "gammaln below zero", "logaddexp"],
)
def test_what_onnx_lacks_keeps_the_digits_of_float32(tmp_path, function, x):
    x = np.float32(x)[:, None]
    found = run(exported(d.init(function(d.vector(1))), tmp_path), {"x": x})["y"]
    np.testing.assert_allclose(found, function(np.float64(x)), rtol=4e-7, equal_nan=False)
