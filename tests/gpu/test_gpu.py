"""A GPU beside the CPU. Run with --device=cuda or --device=simulated."""

import numpy as np
import pytest
from support import assert_close, assert_matches_reference, normal, random_inputs, random_model
from toolz import pipe

import dflow as d

MILLION = 1_000_000


def both(model, use):
    with d.scope(device="cuda") as gpu, d.scope() as cpu:
        return use(gpu.compile(model)), use(cpu.compile(model))


@pytest.mark.parametrize("direction", ["forward", "backward", "both", "sum"])
@pytest.mark.parametrize("seed", [None, 3])
def test_gradients_and_dropout_agree_with_the_cpu(random, direction, seed):
    stack = d.lstm(40, projection=9, layers=3, dropout=0.3, direction=direction)
    layers = d.embedding(6), stack, d.dense(70), d.layer_norm(), d.pool("max"), d.dense(45)
    model = random_model(pipe(d.tokens(11), *layers), random)
    x, y = random_inputs(model.blueprint, random), random.integers(45, size=6)
    found, expected = both(model, lambda net: net.grad(x, y, loss="cross_entropy", seed=seed))
    assert found[0] == pytest.approx(expected[0], rel=1e-5)
    for name, gradient in expected[1].items():
        assert_close(found[1][name], gradient, 1e-4, name)


def test_a_batch_larger_than_the_transfer_buffer_and_the_grid(random):
    model = random_model(pipe(d.vector(3), d.activation("tanh"), d.dense(2)), random)
    x = normal(random, 1_100_000, 3)
    assert_close(*both(model, lambda network: network(x)))


def test_a_sequence_longer_than_cudnn_takes(random):
    model = d.init(pipe(d.sequence(1), d.rnn(2), d.gru(2), d.abbreviate()))
    x = normal(random, 1, 65_536, 1)
    assert_close(*both(model, lambda network: network(x)))


def test_a_long_formula_on_many_rows(random):
    def step(x, state):
        h = state["h"]
        for _ in range(30):
            h = d.activation("tanh")(d.add(d.multiply(h, x), x))
        return h, {"h": h}

    model = d.init(d.scan(step, state={"h": 500})(d.sequence(500)))
    x = 0.3 * normal(random, 3000, 1, 500)
    assert_close(*both(model, lambda network: network(x)))


@pytest.mark.parametrize(("precision", "bound"), [("tf32", 3e-3), ("bfloat16", 2e-2)])
def test_lower_precisions_are_near_and_only_on_request(random, precision, bound):
    model = d.init(pipe(d.sequence(64), d.gru(64), d.dense(64)))
    x = normal(random, 64, 4, 64)
    expected = d.predict(model, x)

    def error(precision):
        found = d.predict(model, x, device="cuda", precision=precision)
        return np.linalg.norm(found - expected) / np.linalg.norm(expected)

    assert error("float32") < 1e-5 < error(precision) < bound


def test_explain_shows_what_runs_each_layer(scope):
    layers = (
        d.lstm(4, layers=3, direction="both", name="small"),
        d.lstm(200, layers=2, name="wide"),
        d.rnn(4, layers=2, name="plain"),
        d.gru(5, reset="before"),
        d.dense(2),
    )
    explained = scope.compile(d.init(pipe(d.sequence(3), *layers))).explain(np.ones((2, 6, 3)))
    calls = {(each.layer, each.primitive, each.implementation): each.calls for each in explained}
    assert calls["small", "lstm", "persistent"] == 3
    assert calls["wide", "lstm", "cudnn"] == calls["plain", "tanh", "cudnn_persistent"] == 1
    assert calls["dense", "matmul", "cublas"] == 1
    assert ("gru", "evaluate", "kernel") in calls


@pytest.mark.parametrize("cell", [d.lstm, d.gru], ids=["lstm", "gru"])
@pytest.mark.parametrize("width", [16, 17, 64, 100, 128, 129, 193])
@pytest.mark.parametrize("lengths", [[3, 5, 0, 1], [4, 4]], ids=["ragged", "equal"])
def test_each_size_of_kernel_and_each_algorithm(random, cell, width, lengths):
    model = d.init(cell(width, layers=2, direction="both")(d.sequence(3)))
    x = random_inputs(model.blueprint, random, lengths)
    (name,) = x
    d_y = [normal(random, length, 2 * width) for length in lengths]

    def use(network):
        inferred, state = network.run(x)
        y, last, pullback = network.vjp(x, state=state)
        pullback(d_y, last)
        gradients = pullback(d_y, state)
        arrays = [*inferred, *y, *last.values(), *gradients.inputs[name]]
        return [*arrays, *gradients.params.values(), *gradients.state.values()]

    for found, expected in zip(*both(model, use), strict=True):
        assert_close(found, expected)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_plain_cells_of_equal_lengths(scope, random, activation):
    blueprint = d.rnn(5, activation=activation, layers=2, direction="both")(d.sequence(3))
    assert_matches_reference(scope, blueprint, random, lengths=[4, 4, 4])


def test_more_rows_than_blocks(random):
    model = random_model(pipe(d.sequence(2), d.lstm(3, direction="both"), d.gru(2)), random)
    x = random_inputs(model.blueprint, random, random.integers(4, size=1100))
    y = [normal(random, len(row), 2) for row in next(iter(x.values()))]
    found, expected = both(model, lambda network: network.grad(x, y, loss="mse"))
    for name, gradient in expected[1].items():
        assert_close(found[1][name], gradient, what=name)


def test_the_mean_of_a_million_steps(random):
    x = 900 + normal(random, 1, MILLION, 1)
    mean = d.predict(d.init(pipe(d.sequence(1), d.pool("mean"))), x, device="cuda")
    np.testing.assert_allclose(mean[0], x.astype(float).mean(), rtol=1e-6)


def test_a_dense_gradient_over_a_million_tokens(scope):
    params = {"dense.weight": np.zeros((4, 4)), "dense.bias": np.zeros(4)}
    network = scope.compile(d.Model(pipe(d.sequence(4), d.dense(4)), params))
    x = np.ones((1, MILLION, 4))
    for name, gradient in network.grad(x, 0.7 * x, loss="mse")[1].items():
        np.testing.assert_allclose(gradient, -1.4 / 4, rtol=1e-4, err_msg=name)


@pytest.mark.hardware
@pytest.mark.parametrize(
    "cell",
    [d.lstm(8), d.gru(8), d.rnn(8), d.lstm(8, projection=4)],
    ids=["lstm", "gru", "rnn", "lstmp"],
)
def test_a_recurrent_gradient_over_a_million_tokens(scope, cell):
    """The mean over a thousand equal rows is that over one."""
    network = scope.compile(d.init(pipe(d.sequence(2), cell, d.dense(2))))
    x = np.ones((1000, 1000, 2))
    one, many = (network.grad(rows, 0.7 * rows, loss="mse")[1] for rows in (x[:1], x))
    for name, gradient in one.items():
        assert abs(many[name] - gradient).max() <= 1e-4 * abs(gradient).max(), name


@pytest.mark.hardware
def test_a_reserve_of_many_gigabytes(scope, random):
    network = scope.compile(d.init(pipe(d.sequence(2), d.lstm(256, layers=4), d.dense(1))))
    x = normal(random, 1, 500, 2)
    one = network.grad(x, x[..., :1], loss="mse")[1]
    x, before = x.repeat(400, axis=0), d.memory()
    many = network.grad(x, x[..., :1], loss="mse")[1]
    assert d.memory() - before > 4e9
    for name, gradient in one.items():
        assert_close(many[name], gradient, what=name)


@pytest.mark.parametrize("cell", [d.lstm(8, layers=2, dropout=0.2), d.rnn(8)], ids=["lstm", "rnn"])
def test_a_seeded_run_repeats_exactly(random, cell):
    model = d.init(pipe(d.tokens(7), d.embedding(5), cell, d.dense(7)))
    x = random.integers(7, size=(64, 20))
    options = {"loss": "cross_entropy", "batch_size": 32, "seed": 4, "device": "cuda"}
    first, second = (d.fit(model, x, x[::-1], epochs=2, **options).params for _ in range(2))
    for name, value in first.items():
        np.testing.assert_array_equal(second[name], value)
        assert not np.array_equal(model.params[name], value)
