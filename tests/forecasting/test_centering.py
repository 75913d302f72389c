"""Scaling each sequence by its own steps, and forecasting from a stream."""

import numpy as np
import pytest
from support import assert_close, assert_streams, normal, random_model
from support.java import java, loaded
from toolz import pipe

import dflow as d


@pytest.fixture
def rows(random):
    """Of very different sizes, with gaps at both ends, and one that is flat."""
    rows = [size * (4 + normal(random, steps, 2)) for size, steps in [(1e-3, 7), (1, 12), (1e5, 4)]]
    rows[1][[0, 5, 11], [0, 1, 0]] = np.nan
    return [*rows, np.full((5, 2), 0.1, np.float32)]


def squash(x):
    return np.tanh(np.where(np.isnan(x), 1, x)) + 2


@pytest.mark.parametrize("on", ["last", "first", "mean", "running"])
@pytest.mark.parametrize("scale", [False, True])
def test_centre_and_spread(rows, on, scale):
    model = d.init(d.centered(squash, on=on, scale=scale)(d.sequence(2, missing=True)))
    for row, found in zip(rows, d.predict(model, rows), strict=True):
        for step, column in np.ndindex(row.shape):
            seen = np.float64(row[: step + 1 if on == "running" else None, column])
            seen = seen[~np.isnan(seen)] if np.isfinite(seen).any() else np.zeros(1)
            centre = {"first": seen[0], "last": seen[-1]}.get(on, seen.mean())
            spread = seen.std() if scale and seen.std() > 1e-12 else 1
            expected = squash((row[step, column] - centre) / spread) * spread + centre
            assert found[step, column] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", [d.gaussian(), d.student_t(), d.negative_binomial()], ids=repr)
def test_only_the_right_parameters_move(kind, random):
    head = d.chain(d.abbreviate(), d.dense(kind.width))
    net = d.centered(head, on="mean", columns=[1], scale=True, likelihood=kind)(d.sequence(2))
    model, x = random_model(net, random), 50 + 9 * normal(random, 3, 6, 2)
    mean, spread = x.mean(axis=1), x.std(axis=1)
    expected = (x[:, -1] - mean) / spread @ model.params["dense.weight"].T + model.params[
        "dense.bias"
    ]
    if kind.name == "negative_binomial":
        expected[:, 0] += np.log(mean[:, 1])
    else:
        expected[:, 0] = expected[:, 0] * spread[:, 1] + mean[:, 1]
        expected[:, 1] += np.log(spread[:, 1])
    np.testing.assert_allclose(d.predict(model, x), expected, rtol=2e-5, atol=2e-5)


def test_the_running_form_streams(scope, random):
    net = d.centered(d.gru(3), d.dense(2), on="running", scale=True)(d.sequence(2))
    assert_streams(scope, random_model(net, random), 100 + 9 * normal(random, 2, 7, 2))


def test_the_running_form_does_not_drift(random):
    x = 1e4 + normal(random, 1, 300_000, 1) + np.linspace(0, 9, 300_000, dtype=np.float32)[:, None]
    net = d.centered(d.abbreviate(), lambda y: y * 0 + [0, 1], on="running", scale=True)
    mean, above = d.predict(d.init(net(d.sequence(1))), x)[0]
    assert [mean, above] == pytest.approx(
        np.float64(x).mean() + np.array([0, np.float64(x).std()]), abs=2e-3
    )


def decoders():
    x = d.sequence(2)
    encoded = d.lstm(4)(x)
    summary = pipe(encoded, d.abbreviate(), d.repeat(3))
    yield "direct", pipe(encoded, d.abbreviate(), d.dense(6), d.unflatten(3))
    yield "repeat", pipe(summary, d.gru(5, direction="both"), d.conv1d(3, 2), d.dense(2))
    yield "state", pipe(summary, d.lstm(4, initial=d.final_state(encoded)), d.dense(2))
    layers = d.gru(4), d.abbreviate(), d.repeat(3), d.gru(4), d.dense(2)
    yield "scaled", d.centered(*layers, on="running", scale=True)(x)


@pytest.mark.parametrize("net", [pytest.param(net, id=name) for name, net in decoders()])
def test_each_event_gives_the_forecast_from_the_steps_so_far(scope, net, random, tmp_path):
    model, x = random_model(net, random), normal(random, 2, 5, 2)
    network, state = scope.compile(model), None
    expected = np.stack([network(x[:, : step + 1]) for step in range(5)], axis=1)
    for step in range(5):
        y, state = network.step(x[:, step], state)
        assert_close(y, expected[:, step])
    assert_close(np.stack([*network.stream(x[0])]), expected[0])
    _, caught_up = network.run(x[:, 2:4], state=network.run(x[:, :2])[1])
    assert_close(network.step(x[:, 4], caught_up)[0], expected[:, 4])
    mixed = network.keyed_streams().step([*"aaaaabbbbb"], np.concatenate(x))
    assert_close(mixed, np.concatenate(expected))
    with java("Scope").cpu() as own:
        streams = own.compile(loaded(model, tmp_path / "model")).keyedStreams(9)
        for step in range(5):
            assert_close(np.array(streams.step("b", x[1, step])), expected[1, step].ravel())
