"""A GPU beside the CPU. Run with --device=cuda or --device=simulated."""

import numpy as np
import pytest
from support import assert_close, normal, random_inputs, random_model
from toolz import pipe

import dflow as d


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
    model = d.init(pipe(d.sequence(1), d.rnn(2), d.abbreviate()))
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


def test_explain_shows_one_cudnn_call_for_a_stack(scope):
    layers = d.lstm(4, layers=3, direction="both"), d.gru(5, reset="before"), d.dense(2)
    explained = scope.compile(d.init(pipe(d.sequence(3), *layers))).explain(np.ones((2, 6, 3)))
    calls = {(each.layer, each.primitive, each.implementation): each.calls for each in explained}
    assert [key for key in calls if key[2] == "cudnn"] == [("lstm", "lstm", "cudnn")]
    assert calls["lstm", "lstm", "cudnn"] == calls["dense", "matmul", "cublas"] == 1
    assert ("gru", "evaluate", "kernel") in calls
