"""The accuracy of the CPU's functions, and what becomes of very small numbers."""

import numpy as np
import pytest
from scipy import special
from support import normal, reference
from toolz import pipe

import dflow as d


def test_adam_takes_full_steps_on_tiny_gradients():
    model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[0]], "dense.bias": [0]})
    trained = d.fit(model, [[1e-15]], [[-1.0]], loss="mse", optimizer=d.adam(1e-3, epsilon=1e-16))
    assert trained.params["dense.weight"].item() == pytest.approx(-1e-3 * 20 / 21, rel=1e-3)
    with pytest.raises(d.OptionError, match="epsilon"):
        d.adam(epsilon=1e-20)


def through_a_step(scope, kind, values):
    def step(x, state):
        return d.activation(kind)(d.add(x, state["zero"])), state

    network = scope.compile(d.init(d.scan(step, state={"zero": 1})(d.sequence(1))))
    return network(values.reshape(-1, 1, 1)).ravel()


def test_the_fast_tanh_and_sigmoid_are_accurate_and_bounded(scope):
    near_the_clamp = np.arange(*np.float32([7, 8]).view(np.int32), dtype=np.int32).view(np.float32)
    x = np.float32([*np.geomspace(1e-20, 3e38, 5000), *np.linspace(0, 20, 50_000)])
    x = np.concatenate([x, near_the_clamp, -x])
    tanh, sigmoid = (through_a_step(scope, kind, x) for kind in ("tanh", "sigmoid"))
    exact = reference.float64(x)
    np.testing.assert_allclose(tanh, np.tanh(exact), rtol=6e-7)
    np.testing.assert_allclose(sigmoid, (1 + np.tanh(exact / 2)) / 2, atol=3e-7)
    assert (tanh.min(), tanh.max(), sigmoid.min(), sigmoid.max()) == (-1, 1, 0, 1)


def is_denormal(values):
    return (values != 0) & (abs(values) < np.finfo(np.float32).tiny)


def test_vanishing_gradients_skip_the_denormals_and_numpy_keeps_them(scope, random):
    network = scope.compile(d.init(pipe(d.sequence(3), d.lstm(48), d.abbreviate())))
    y, _, pullback = network.vjp(normal(random, 3, 400, 3))
    gradient = pullback(np.ones_like(y)).inputs
    assert abs(gradient[:, -1]).min() > 1e-4 and abs(gradient[:, 0]).max() < 1e-30
    assert not is_denormal(gradient).any()
    assert is_denormal(np.float32([1e-30]) * np.float32(1e-10)).all()


def test_an_unused_embeddings_averages_never_become_denormal():
    model = d.init(pipe(d.category(2), d.embedding(2)))
    ids = np.array([1] + [0] * 1000)
    options = {"loss": "mse", "optimizer": d.adam(1e-3), "batch_size": 1, "shuffle": False}
    checkpoint = next(d.epochs(model, ids, np.zeros((len(ids), 2)), **options))
    means = checkpoint._slots[0]["embedding.weight"][1]
    assert abs(means).max() < 1e-25 and not is_denormal(means).any()


@pytest.mark.parametrize(
    ("kind", "exact"),
    [
        ("sigmoid", special.expit),
        ("silu", lambda x: x * special.expit(x)),
        ("softplus", lambda x: np.logaddexp(0, x)),
        ("elu", lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0)))),
        ("gelu", lambda x: x * special.ndtr(x)),
    ],
)
def test_activations_keep_their_digits_near_zero_and_in_the_tails(scope, kind, exact):
    lowest = -4 if kind == "gelu" else -80  # Beyond that, rounding its argument's square shows.
    x = np.float32([*np.geomspace(1e-20, 1e38, 3000), *-np.geomspace(1e-20, -lowest, 20_000)])
    network = scope.compile(d.init(d.activation(kind)(d.vector(1))))
    np.testing.assert_allclose(network(x[:, None])[:, 0], exact(reference.float64(x)), rtol=1e-6)
    assert np.isfinite(network([[-3e38]])).all()
