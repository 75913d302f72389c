"""Random blueprints, shapes and lengths agree with the float64 reference.

DFLOW_SEEDS=1000:4000 runs those seeds in place of the usual few. About 1 in 700 of all seeds
misses the tolerance: a wide recurrence with these large weights can magnify rounding a hundredfold.
"""

import json
import os

import numpy as np
import pytest
from support import (
    assert_close,
    assert_matches_reference,
    assert_slope,
    normal,
    random_inputs,
    random_model,
    reference,
)
from support.plans import PLANS, planned
from support.random_graphs import RandomGraph

import dflow as d
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.outlines import DIRECTIONS, GATES

USUAL_SEEDS = 30
SEEDS = range(*map(int, os.environ.get("DFLOW_SEEDS", f"0:{USUAL_SEEDS}").split(":")))


def draw(seed):
    """A graph, and the generator that its parameters and data come from."""
    random = np.random.default_rng(seed)
    return RandomGraph(random, causal=seed % 3 == 0), random


@pytest.fixture
def scope(seed):
    """The seeds take the plans in turn."""
    with planned(PLANS[seed % len(PLANS)]) as opened:
        yield opened


def by_name(y):
    return y if isinstance(y, dict) else {"y": y}


@pytest.mark.parametrize("seed", SEEDS)
def test_outputs_states_and_gradients(scope, seed):
    graph, random = draw(seed)
    dropout = seed if seed % 2 else None
    assert_matches_reference(scope, graph.blueprint, random, graph.lengths, dropout)


@pytest.mark.parametrize("seed", [seed for seed in SEEDS if seed % 3 == 0])
def test_steps_add_up_to_the_reference(scope, seed):
    graph, random = draw(seed)
    model = random_model(graph.blueprint, random)
    x = random_inputs(graph.blueprint, random, [5] * graph.rows)
    timed = [name for name, node in model.blueprint._graph.inputs.items() if node.shape.sequence]
    expected, last = reference.run(model.blueprint, model.params, x)
    network, state = scope.compile(model), None
    for time in range(5):
        now = {**x, **{name: np.array([row[time] for row in x[name]]) for name in timed}}
        y, state = network.step(now, state)
        state = d.State.from_bytes(state.to_bytes()) if time == 2 else state
        for name, got in by_name(y).items():
            whole = np.array([by_name(row)[name] for row in expected])
            if whole.ndim == 3 or time == 4:
                assert_close(got, whole[:, time] if whole.ndim == 3 else whole, what=name)
    assert state.keys() == last.keys()
    for name, entry in last.items():
        assert_close(state[name], entry, what=name)


@pytest.mark.parametrize("seed", [seed for seed in SEEDS if seed % 2 == 0])
def test_missing_targets_count_for_nothing(scope, seed):
    graph, random = draw(seed)
    model = random_model(graph.blueprint, random)
    x = random_inputs(graph.blueprint, random, graph.lengths)

    def outputs(params):
        rows = [by_name(row) for row in reference.run(graph.blueprint, params, x)[0]]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def with_gaps(shape):
        return np.where(random.random(shape) < 0.3, np.nan, normal(random, *shape))

    y = {name: [with_gaps(r.shape) for r in rows] for name, rows in outputs(model.params).items()}

    def loss(params):
        errors = [np.vstack(rows) - np.vstack(y[name]) for name, rows in outputs(params).items()]
        return sum(np.nansum(each**2) / max(np.isfinite(each).sum(), 1) for each in errors)

    found, gradients = scope.compile(model).grad(x, y.get("y", y), loss="mse")
    assert_close(found, loss(model.params))
    for name in random.permutation(list(model.params))[:3]:
        value, slope = model.params[name], gradients[name]
        assert_slope(lambda at, n=name: loss({**model.params, n: at}), value, slope, random, name)


def test_the_draws_reach_every_kind_of_node():
    graphs = [json.loads(draw(seed)[0].blueprint.to_json()) for seed in range(USUAL_SEEDS)]
    nodes = [node for graph in graphs for node in graph["nodes"]]
    kinds = {name for name, kind in KINDS.items() if kind.format == 1}  # Expressions have the rest.
    assert {node["kind"] for node in nodes} == kinds
    assert {node["options"].get("direction") for node in nodes} == {None, *DIRECTIONS}
    assert any("shares" in node for node in nodes)
    assert any(node["kind"] in GATES and len(node["inputs"]) == 2 for node in nodes)
    assert any(node["kind"] == "scan" and len(node["inputs"]) > 1 for node in nodes)
