"""Inputs that admit NaN, and a `where` that passes none on."""

import numpy as np
import pytest
from support import assert_close, normal, random_model
from toolz import pipe

import dflow as d


def own_cell(x, state):
    h = np.tanh(d.dense(3)(x) + state["h"])
    return h, {"h": h}


BRANCHES = {
    "arithmetic": lambda x: np.exp(x * d.parameter(3)) / (2 + np.sin(x)),
    "dense": d.chain(
        d.dense(4, activation="gelu"), d.layer_norm(), d.dense(3, activation="softmax")
    ),
    "products": lambda x: x @ d.parameter((3, 3)) @ np.cos(d.parameter((3, 3))) * (x @ x),
    "axes": lambda x: np.sort(np.cumsum(d.dense(3)(x), -1)) - np.max(d.dense(2)(x), axis=-1),
    "lstm": d.lstm(3, layers=2),
    "conv1d": d.conv1d(3, 2),
    "scan": d.scan(own_cell, state={"h": 3}),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_the_branch_that_is_not_taken_passes_no_nan(scope, random, name):
    """Each row's last steps are missing, so the truth is what the others give alone."""
    x = d.sequence(3, missing=True)
    gap = np.max(np.isnan(x), axis=-1)
    model = random_model(np.where(gap, 0, BRANCHES[name](x)), random)
    data, lengths = normal(random, 3, 5, 3), [5, 2, 3]
    for row, length in enumerate(lengths):
        data[row, length:, row] = np.nan
    d_y = normal(random, 3, 5, 3)
    y, _, pullback = scope.compile(model).vjp(data)
    expected, _, back = scope.compile(d.Model(BRANCHES[name](x), model.params)).vjp(data, lengths)
    assert_close(y, expected)
    assert_close(pullback(d_y).inputs, back(d_y).inputs)
    for key, gradient in back(d_y).params.items():
        assert np.abs(gradient).max() > 0
        assert_close(pullback(d_y).params[key], gradient, what=key)


def masked_attention():
    x = d.vector((3, 2))
    scores = np.where(x[..., 0] > 0, d.dense(1)(x)[..., 0], -np.inf)
    attended = d.dense(2)(d.activation("softmax")(scores) @ x)
    return np.where(np.max(x[..., 0], axis=-1) > 0, attended, 0), -np.ones((3, 2)), "mse"


def held_after_a_layer():
    def hold(x, state):
        h = np.where(np.isnan(x), state["h"], x)
        return h, {"h": h}

    net = pipe(d.sequence(2, missing=True), d.dense(2), d.scan(hold, state={"h": 2}))
    return d.abbreviate()(net), np.full((3, 2), np.nan), "mse"


def chosen_in_the_loss():
    def loss(prediction, target):
        return np.where(np.isnan(prediction), 0, (prediction - target) ** 2)

    net = pipe(d.sequence(2, missing=True), d.gru(2), d.abbreviate(), d.dense(2))
    return net, np.full((3, 2), np.nan), loss


@pytest.mark.parametrize("case", [masked_attention, held_after_a_layer, chosen_in_the_loss])
def test_a_row_whose_nan_is_passed_over_only_dilutes_the_gradient(scope, random, case):
    net, spoiled, loss = case()
    network, x = scope.compile(random_model(net, random)), abs(normal(random, 1, 3, 2))
    expected = network.grad(x, np.ones((1, 2)), loss=loss)[1]
    found = network.grad(np.vstack([x, spoiled[None]]), np.ones((2, 2)), loss=loss)[1]
    assert max(abs(each).max() for each in expected.values()) > 0.01
    for key, slope in expected.items():
        assert_close(2 * found[key], slope, what=key)


def test_a_function_outside_its_domain(scope):
    x = d.vector(4)
    network = scope.compile(d.init(np.where(x > 0, np.log(x) + np.sqrt(x), x)))
    y, _, pullback = network.vjp([[4, 0, -1, 1]])
    assert_close(y, [[np.log(4) + 2, 0, -1, 1]])
    assert_close(pullback(np.ones((1, 4))).inputs, [[0.5, 1, 1, 1.5]])


def test_a_cell_that_holds_its_state_over_gaps(scope, random):
    def step(x, state):
        h = np.where(np.isnan(x), state["h"], own_cell(x, state)[0])
        return h, {"h": h}

    net = pipe(d.sequence(1, missing=True), d.scan(step, state={"h": 3}), d.abbreviate())
    network, y = scope.compile(random_model(net, random)), normal(random, 1, 3)
    loss, gradients = network.grad([[[0.5], [None], [-1], [np.nan]]], y, loss="mse")
    expected, slopes = network.grad([[[0.5], [-1]]], y, loss="mse")
    assert_close(loss, expected)
    for key, slope in slopes.items():
        assert_close(gradients[key], slope)


def test_streams_take_gaps_and_nothing_takes_infinity(scope):
    x = d.sequence(2, missing=True)
    network = scope.compile(d.init(np.where(np.isnan(x), -1, x)))
    events = np.array([[np.nan, 2], [3, np.nan]], np.float32)
    state = network.step(np.ones((2, 2)))[1]
    assert network.step(events, state)[0].tolist() == [[-1, 2], [3, -1]]
    assert network.keyed_streams().step(["a", "a"], events).tolist() == [[-1, 2], [3, -1]]
    with pytest.raises(d.ShapeError, match="got inf at row 0, step 0, column 1"):
        network([[[np.nan, np.inf]]])
    with pytest.raises(d.ShapeError, match="missing=True"):
        d.predict(d.init(d.sequence(2)), events[None])


def test_a_nan_that_is_left_in_is_named_as_a_cause(scope):
    model, x = d.init(d.gru(2)(d.sequence(1, missing=True))), np.full((1, 1, 1), np.nan)
    for call in (
        lambda: d.fit(model, x, np.ones((1, 1, 2)), loss="mse"),
        lambda: next(scope.compile(model).stream(x)),
        lambda: scope.compile(model).keyed_streams().step(["a"], x[0]),
    ):
        with pytest.raises(d.Error, match="an input's NaN"):
            call()
