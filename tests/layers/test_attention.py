import numpy as np
import pytest
from support import (
    assert_close,
    assert_matches_reference,
    assert_streams,
    normal,
    random_inputs,
    random_model,
    reference,
    reloaded,
)
from toolz import pipe

import dflow as d

X, MEMORY = d.sequence(3), d.sequence(5, name="memory")
LENGTHS = {"x": [3, 6, 0, 1, 6, 4], "memory": [2, 0, 4, 7, 1, 5]}


def attend(query, source, **options):
    return d.attention(d.dense(6)(query), d.dense(6)(source), d.dense(4)(source), **options)


def luong(x, state):
    h = np.tanh(d.dense(6)(d.concat(x, state["h"], state["context"])))
    context = d.attention(h, d.dense(6)(MEMORY), d.dense(4)(MEMORY), heads=2)
    return d.concat(h, context), {"h": h, "context": context}


def bahdanau(x, state):
    energy = d.dense(1)(d.dropout(0.3)(np.tanh(d.dense(4)(MEMORY) + d.dense(4)(state["h"]))))
    weights = np.exp(energy - d.pool("max")(energy))
    context = d.pool("mean")(weights * MEMORY)
    h = np.tanh(d.dense(4)(d.concat(x, context)))
    return h, {"h": h}


def without_state(x, state):
    """Nothing that reads the memory depends on the state, and the keys change at every step."""
    keys = MEMORY * d.dense(5)(x)
    h = state["h"] + d.attention(d.dense(5)(x), keys, MEMORY) + d.pool("last")(keys)
    return h, {"h": h}


LUONG = d.scan(luong, state={"h": 6, "context": 4})
CASES = {
    "self": attend(X, X, heads=2),
    "causal": attend(X, X, heads=2, causal=True),
    "window": attend(X, X, heads=2, causal=True, window=3),
    "window of one": attend(X, X, causal=True, window=1),
    "window past the end": attend(X, X, causal=True, window=9),
    "cross": attend(X, MEMORY, heads=2),
    "causal cross": attend(X, MEMORY, causal=True),
    "vector query": attend(d.pool("mean")(X), MEMORY, heads=2),
    "one sequence thrice": d.attention(X, X, X),
    "in a scan": LUONG(X),
    "in both directions": d.scan(luong, state={"h": 6, "context": 4}, direction="both")(X),
    "additive": d.scan(bahdanau, state={"h": 4})(X),
    "keys of each step": d.scan(without_state, state={"h": 5})(X),
}


@pytest.mark.parametrize("name", CASES)
def test_values_states_and_gradients(plan, random, name):
    assert_matches_reference(plan, CASES[name], random, LENGTHS, seed=3)


@pytest.mark.hardware
@pytest.mark.parametrize("options", [{}, {"causal": True}, {"causal": True, "window": 60}])
def test_rows_of_several_strips(plan, random, options):
    assert_matches_reference(plan, attend(X, X, heads=2, **options), random, [130, 49, 3])


@pytest.mark.hardware
def test_a_long_decoder_runs_in_windows(scope, random):
    model = random_model(CASES["in a scan"], random)
    x = random_inputs(model.blueprint, random, {"x": [1500, 700], "memory": [3, 5]})
    model = d.Model(model.blueprint, {name: each / 2 for name, each in model.params.items()})
    expected, _ = reference.run(model.blueprint, model.params, x)
    assert_close(np.vstack(scope.compile(model)(x)), np.vstack(expected))


def test_a_learned_query_pools(scope, random):
    model = random_model(d.attention(d.parameter(3, name="query"), X, X), random)
    x = normal(random, 2, 7, 3)
    weights = np.exp(reference.log_softmax(x @ model.params["query"] / 3**0.5))
    assert_close(scope.compile(model)(x), np.einsum("bt,btw->bw", weights, x))


def test_each_position_of_the_leading_axes_attends_by_itself(scope, random):
    wide, narrow, x = d.sequence((3, 4)), d.sequence(4), normal(random, 2, 7, 3, 4)
    y = scope.compile(d.init(d.attention(wide, wide, wide, 2, True, 3)))(x)
    alone = scope.compile(d.init(d.attention(narrow, narrow, narrow, 2, True, 3)))
    assert_close(y, np.stack([alone(x[:, :, at]) for at in range(3)], axis=2))


def test_a_window_streams(scope, random, tmp_path):
    model = reloaded(random_model(CASES["window"], random), tmp_path)
    assert_streams(scope, model, normal(random, 3, 9, 3))
    state = scope.compile(model).run(normal(random, 3, 50, 3))[1]
    assert [each.shape for each in state.values()] == [(2, 3, 6), (2, 3, 4), (2, 3, 1)]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("self", "whole sequence"), ("causal", "no window"), ("in a scan", "another whole sequence")],
)
def test_the_others_do_not(scope, name, reason):
    with pytest.raises(d.OptionError, match=reason):
        scope.compile(d.init(CASES[name])).keyed_streams()


def test_large_scores_and_no_keys_give_no_nan(scope, random):
    query = d.sequence(5)
    network = scope.compile(d.init(d.attention(query, MEMORY, MEMORY)))
    memory = 1e4 * normal(random, 6, 5)
    x = {"x": [memory, memory], "memory": [memory, memory[:0]]}
    y, _, pullback = network.vjp(x)
    assert_close(y[0], memory[(memory @ memory.T).argmax(1)])
    assert not y[1].any() and not pullback(y).inputs["x"][1].any()


def test_a_later_nan_does_not_reach_back(scope, random):
    gappy, x = d.sequence(4, missing=True), normal(random, 1, 9, 4)
    network = scope.compile(d.init(d.attention(gappy, gappy, gappy, causal=True)))
    expected = network(x)
    x[0, 6] = np.nan
    assert_close(network(x)[:, :6], expected[:, :6])
    assert np.isnan(network(x)[:, 6:]).all()


@pytest.mark.hardware
def test_memory_does_not_grow_with_the_square(random):
    steps, x = d.sequence(32), normal(random, 1, 10_000, 32)
    with d.scope(threads=2) as scope:
        before = d.memory()
        y = scope.compile(d.init(d.attention(steps, steps, steps, heads=2)))(x)
        assert d.memory() - before < 40e6  # One head's weights would take 400 MB.
    first = np.float64(x[0, :, :16])
    assert_close(y[0, -3:, :16], np.exp(reference.log_softmax(first[-3:] @ first.T / 4)) @ first)


@pytest.mark.parametrize("name", ["causal", "window", "cross", "vector query", "in a scan"])
def test_the_weights_give_the_output(random, name):
    model = random_model(CASES[name], random)
    x = random_inputs(model.blueprint, random, LENGTHS)
    layer = "scan.attention" if name == "in a scan" else "attention"
    values = next(each for each in model.params if model.params[each].shape in ((4, 3), (4, 5)))
    seen = d.predict(d.tap(model, layer, values := values.removesuffix(".weight")), x)
    for row, weights in enumerate(d.attention_weights(model, x)):
        parts = np.split(seen[values][row], len(weights), axis=1)
        mixed = np.hstack([head @ part for head, part in zip(weights, parts, strict=True)])
        assert_close(mixed, np.atleast_2d(seen[layer][row]))


def stateful(x, state):
    h = d.abbreviate()(d.gru(3)(MEMORY * state["h"][..., :1]))
    return h, {"h": h}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: attend(X, X, heads=4), "4 heads, which must divide the width of the keys, 6"),
        (lambda: attend(X, X, heads=3), "of the values, 4"),
        (lambda: attend(X, X, heads=0), "heads must be a whole number"),
        (lambda: attend(X, X, window=3), "needs causal=True"),
        (lambda: d.attention(X, MEMORY, MEMORY), "got 3 and 5.*dense\\(5\\)"),
        (lambda: attend(X, d.vector(2, name="v")), "keys and values that are sequences"),
        (lambda: attend(d.vector(2, name="v"), X, causal=True), "query is a vector"),
        (lambda: d.attention(X, X, d.tokens(3, name="t")), "embedding"),
        (lambda: d.scan(stateful, state={"h": 3})(X), "gru in it has a state of its own"),
        (lambda: d.tap(CASES["additive"], "scan.exp"), "whole sequence at each step"),
        (lambda: d.attention_weights(d.init(pipe(X, d.gru(2))), []), "no attention layer"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(d.Error, match=message):
        build()


def test_unequal_lengths_are_refused():
    other = d.sequence(3, name="other")
    x = {"x": [np.ones((2, 3))] * 2, "other": [np.ones((2, 3)), np.ones((4, 3))]}
    in_scan = d.scan(lambda _, s: (d.attention(s["h"], X, other), s), state={"h": 3})(X)
    for blueprint in d.attention(X, X, other), in_scan:
        with pytest.raises(d.ShapeError, match=r"keys and values.*row 1 has lengths 2 and 4"):
            d.predict(d.init(blueprint), x)
    with pytest.raises(d.ShapeError, match=r"has a window.*row 1"):
        d.predict(d.init(d.attention(other, X, X, causal=True, window=2)), x)
