"""Layers work on the last axis: each position of the other axes gets what it would alone."""

import numpy as np
import pytest
from support import LENGTHS, assert_close, normal, random_model
from toolz import pipe

import dflow as d

LEADING = (2, 3)


def own_cell(x, state):
    h = np.tanh(d.dense(4)(x) + d.dense(4, bias=False)(state["h"]))
    return h, {"h": h}


def encoder_and_decoder(x):
    return d.lstm(3, initial=d.final_state(d.lstm(3)(x)))(d.reverse()(x))


LAYERS = {
    "dense": d.dense(4, activation="softmax"),
    "layer_norm": d.layer_norm(),
    "affine and columns": d.chain(d.affine([1, 2, 3, 4, 5], -1), d.columns(1, 4)),
    "concat": d.branch(d.dense(2), d.activation("log_softmax"), d.pool("mean")),
    "a width of 1": lambda x: d.multiply(x, d.dense(1)(x), d.pool("max")(x)),
    "lstm": d.lstm(4, layers=2, direction="both"),
    "projection": d.lstm(4, projection=3, peephole=True, direction="sum"),
    "abbreviate": d.chain(d.gru(3, direction="both"), d.columns(1, 5), d.abbreviate()),
    "initial": encoder_and_decoder,
    "causal conv1d": d.conv1d(3, 3, dilation=2, activation="elu"),
    "strided conv1d": d.conv1d(3, 2, stride=2, padding="same"),
    "unflatten": d.chain(d.pool("sum"), d.dense(6), d.unflatten(3)),
    "repeat": d.chain(d.pool("first"), d.repeat(2), d.rnn(2)),
    "scan": lambda x: pipe(
        x, d.scan(own_cell, state={"h": (*x.shape[:-1], 4)}, direction="both"), d.abbreviate()
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_position_is_as_if_alone(scope, random, name):
    alone = random_model(LAYERS[name](d.sequence(5)), random)
    together = d.Model(LAYERS[name](d.sequence((*LEADING, 5))), alone.params)
    x = [normal(random, length, *LEADING, 5) for length in LENGTHS]
    y, state, pullback = scope.compile(together).vjp(x)
    d_y = [normal(random, *row.shape) for row in y]
    gradients, total = pullback(d_y), dict.fromkeys(alone.params, 0)
    for position in np.ndindex(LEADING):

        def part(rows, at=(..., *position, slice(None))):
            return [row[at] for row in rows]

        expected, last, back = scope.compile(alone).vjp(part(x))
        each = back(part(d_y))
        total = {key: total[key] + each.params[key] for key in total}
        assert_close(np.vstack(part(y)), np.vstack(expected))
        assert_close(np.vstack(part(gradients.inputs)), np.vstack(each.inputs))
        for key, entry in last.items():
            assert_close(part([state[key].reshape(*entry.shape[:2], *LEADING, -1)])[0], entry)
    for key, gradient in total.items():
        assert_close(gradients.params[key], gradient, what=key)


def test_a_stream_of_arrays(scope, random):
    net = pipe(d.sequence((3, 2)), d.conv1d(4, 2), d.lstm(3, layers=2), d.dense(2))
    network, x = scope.compile(random_model(net, random)), normal(random, 2, 6, 3, 2)
    whole, streams = network(x), network.keyed_streams()
    assert whole.shape == (2, 6, 3, 2)
    for time in range(6):
        assert_close(streams.step(["a", "b"], x[:, time]), whole[:, time])


def test_padding_is_zero_and_never_read(scope, random):
    network = scope.compile(random_model(d.gru(3)(d.sequence((2, 4))), random))
    x = normal(random, 2, 5, 2, 4)
    x[1, 2:] = np.nan
    y = network(x, [5, 2])
    assert not y[1, 2:].any()
    assert_close(y[1, :2], network([x[1, :2]])[0])


def test_data_of_another_shape_is_named(scope):
    network = scope.compile(d.init(d.dense(2)(d.sequence((3, 4)))))
    with pytest.raises(d.ShapeError, match=r"expects \[batch, time, 3, 4\], got \[1, 5, 4, 3\]"):
        network(np.ones((1, 5, 4, 3)))


@pytest.mark.parametrize("direction", ["forward", "both"])
def test_tapping_a_step_with_inner_axes(random, direction):
    def step(x, state):
        h = d.activation("tanh", name="seen")(state["h"] + x)
        return np.sum(h, axis=-2), {"h": h}

    net = d.scan(step, state={"h": (2, 3)}, direction=direction)(d.sequence((2, 3)))
    y = d.predict(d.tap(d.init(net), "scan.seen"), normal(random, 2, 4, 2, 3))
    assert_close(y["scan.seen"].sum(axis=-2), y["scan"])


def test_standardize_takes_each_column_over_all_other_axes(random):
    x = [normal(random, length, 2, 3) * [1, 10, 100] + 5 for length in (4, 9)]
    y = np.concatenate(d.predict(d.init(d.standardize(x)(d.sequence((2, 3)))), x))
    assert_close([y.mean(axis=(0, 1)), y.std(axis=(0, 1))], [[0, 0, 0], [1, 1, 1]])
