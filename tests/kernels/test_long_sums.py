"""The error of a sum over steps, rows or tokens does not grow with its length.

The terms all have one sign, so that the rounding errors of a plain float32 sum would pile up.
"""

import numpy as np
import pytest
from toolz import pipe

import dflow as d

TOKENS = 1_000_000
SHAPES = {"steps": (1, TOKENS), "rows": (TOKENS, 1), "both": (1000, 1000)}


def gradients(scope, model, x):
    """With a gradient of 0.7 for every output."""
    network = scope.compile(model)
    y, _, pullback = network.vjp(x)
    found = pullback(np.full_like(y, 0.7))
    network.close()
    return found


@pytest.mark.parametrize("kind", ["mean", "sum"])
def test_pooling(scope, random, kind):
    x = np.float32(900 + random.normal(size=(2, TOKENS, 3)))
    found = scope.compile(d.init(pipe(d.sequence(3), d.pool(kind))))(x)
    np.testing.assert_allclose(found, getattr(np, kind)(x.astype(float), axis=1), rtol=3e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layer", [d.dense(2), d.conv1d(2, 1), d.layer_norm()], ids=repr)
def test_a_layers_gradients(scope, layer, shape):
    model, x = d.init(layer(d.sequence(2))), np.float32([0.3, 1.1])
    one = gradients(scope, model, np.tile(x, (1, 1, 1))).params
    for name, found in gradients(scope, model, np.tile(x, (*SHAPES[shape], 1))).params.items():
        np.testing.assert_allclose(found, one[name] * np.float64(TOKENS), rtol=1e-5, err_msg=name)


def test_an_embeddings_gradient(scope):
    model = d.init(pipe(d.tokens(3), d.embedding(2)))
    found = gradients(scope, model, np.ones((1000, 1000), int)).params["embedding.weight"]
    np.testing.assert_allclose(found, [[0, 0], [0.7 * TOKENS] * 2, [0, 0]], rtol=3e-7)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_cells_gradients(scope, shape):
    """With no recurrent weight, every step is the same."""
    blueprint = d.rnn(1)(d.sequence(1))
    values = {"weight_ih": [[0.5]], "weight_hh": [[0]], "bias_ih": [0.1], "bias_hh": [0.2]}
    model = d.Model(blueprint, {f"rnn.{name}_l0": value for name, value in values.items()})
    rows, steps = SHAPES[shape]
    found = gradients(scope, model, np.full((rows, steps, 1), 0.6, np.float32)).params
    each = 0.7 * (1 - np.tanh(0.6) ** 2)
    factors = [0.6 * TOKENS, np.tanh(0.6) * rows * (steps - 1), TOKENS, TOKENS]
    for name, factor in zip(values, factors, strict=True):
        np.testing.assert_allclose(found[f"rnn.{name}_l0"].item(), each * factor, rtol=1e-5)


def test_what_a_scan_uses_at_every_step(scope):
    steps, outside = 30_000, d.vector(2, name="outside")

    def step(x, state):
        return d.add(d.layer_norm()(d.add(x, state["zero"])), outside), state

    model = d.init(d.scan(step, state={"zero": 2})(d.sequence(2, name="x")))
    x = {"x": np.tile(np.float32([0, 1]), (1, steps, 1)), "outside": np.ones((1, 2))}
    found = gradients(scope, model, x)
    for total in found.inputs["outside"][0], found.params["scan.layer_norm.bias"]:
        np.testing.assert_allclose(total, 0.7 * steps, rtol=3e-6)


def test_a_vector_that_is_spread_over_time(scope):
    model = d.init(d.add(d.sequence(3, name="x"), d.vector(1, name="level")))
    found = gradients(scope, model, {"x": np.ones((1, TOKENS, 3)), "level": [[1]]})
    np.testing.assert_allclose(found.inputs["level"], 3 * 0.7 * TOKENS, rtol=3e-7)


def test_a_loss(scope):
    model = d.Model(d.dense(1)(d.sequence(1)), {"dense.weight": [[0]], "dense.bias": [0]})
    x, y = np.ones((1, TOKENS, 1)), np.full((1, TOKENS, 1), 0.7)
    loss, found = scope.compile(model).grad(x, y, loss="mse")
    np.testing.assert_allclose([loss, *map(np.sum, found.values())], [0.49, -1.4, -1.4], rtol=1e-5)
