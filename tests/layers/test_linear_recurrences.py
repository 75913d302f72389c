"""Each block beside its paper's equations in float64, and the loop that trains them."""

import numpy as np
import pytest
from support import (
    LENGTHS,
    assert_close,
    assert_matches_reference,
    assert_slope,
    assert_streams,
    normal,
    random_model,
    reloaded,
)
from support.reference import activate, sigmoid

import dflow as d

X, SITE = d.sequence(3), d.vector(3, name="site")


def min_gru(w, x):
    h = 0
    for now in x:
        z = sigmoid(w["gate.weight"] @ now + w["gate.bias"])
        h = (1 - z) * h + z * (w["candidate.weight"] @ now + w["candidate.bias"])
        yield h


def lru(w, x):
    b, c = (w[f"{key}_real.weight"] + 1j * w[f"{key}_imag.weight"] for key in "BC")
    skip = np.diag(w["D"]) if "D" in w else w["D.weight"]
    h, rate = 0, np.exp(-np.exp(w["nu_log"]) + 1j * np.exp(w["theta_log"]))
    for now in x:
        h = rate * h + np.exp(w["gamma_log"]) * (b @ now)
        yield (c @ h).real + skip @ now


def mamba(w, x):
    u, gate = np.split(x @ w["in_proj.weight"].T, 2, axis=1)
    h, kernel, rank = 0, w["conv1d.weight"].shape[2], w["dt_proj.weight"].shape[1]
    u = np.pad(u, [(kernel - 1, 0), (0, 0)])
    for step in range(len(x)):
        now = activate(
            "silu", (w["conv1d.weight"][:, 0].T * u[step : step + kernel]).sum(0) + w["conv1d.bias"]
        )
        chosen = w["x_proj.weight"] @ now
        delta = activate("softplus", w["dt_proj.weight"] @ chosen[:rank] + w["dt_proj.bias"])
        b, c = np.split(chosen[rank:], 2)
        h = np.exp(-delta[:, None] * np.exp(w["A_log"])) * h + np.outer(delta * now, b)
        yield w["out_proj.weight"] @ ((h @ c + w["D"] * now) * activate("silu", gate[step]))


BLOCKS = {
    "min_gru": (d.min_gru(5), min_gru),
    "lru": (d.lru(5), lru),
    "lru of the input's width": (d.lru(3), lru),
    "mamba": (d.mamba(state=2), mamba),
    "mamba with no memory in its convolution": (d.mamba(1, expand=1, kernel=1), mamba),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_values_and_gradients(plan, random, name):
    (layer, equations), x = BLOCKS[name], [normal(random, n, 3) for n in [*LENGTHS, 19]]
    model = random_model(layer(X), random)

    def expected(params):
        w = {
            key.partition(".")[2].removeprefix("scan."): np.float64(each)
            for key, each in params.items()
        }
        return np.array([y for row in x for y in equations(w, np.float64(row))])

    network = plan.compile(model)
    assert_close(np.vstack(network(x)), expected(model.params))
    y = [normal(random, len(row), model.blueprint.width) for row in x]
    gradients = network.grad(x, y, loss="mse")[1]
    for key, value in model.params.items():
        assert_slope(
            lambda at, key=key: np.mean((expected({**model.params, key: at}) - np.vstack(y)) ** 2),
            value,
            gradients[key],
            random,
            key,
        )


@pytest.mark.parametrize("name", BLOCKS)
def test_they_stream_and_work_on_the_last_axis(scope, random, tmp_path, name):
    layer, x = BLOCKS[name][0], normal(random, 2, 6, 4, 3)
    model = reloaded(random_model(layer(X), random), tmp_path)
    assert_streams(scope, model, x[:, :, 0])
    wide = scope.compile(d.Model(layer(d.sequence((4, 3))), model.params))
    assert_close(wide(x)[:, :, 2], scope.compile(model)(x[:, :, 2]))


def test_the_lru_starts_on_its_ring_with_unit_gain():
    params = d.init(d.lru(64)(X)).params
    radii = np.exp(-np.exp(params["lru.nu_log"]))
    assert 0.9 < radii.min() < 0.902 and 0.997 < radii.max() < 0.999
    assert_close(np.exp(2 * params["lru.gamma_log"]) + radii**2, np.ones(64))


def test_they_are_values_and_name_their_faults():
    assert d.lru(4) == d.lru(4) != d.min_gru(4) and d.mamba(4) != d.mamba(5)
    assert d.mamba(name="m")(X).layers == ("x", "m")
    with pytest.raises(d.ShapeError, match="min_gru expects a sequence"):
        d.min_gru(2)(SITE)
    with pytest.raises(d.OptionError, match="mamba: state"):
        d.mamba(0)


# Steps whose next state is one formula.
STEPS = {
    "the old state goes out": lambda x, a, b: (d.dense(2)(a * b), np.tanh(a + x), b * x),
    "entries swap": lambda x, a, b: (a + x, b, a),
    "a delay line": lambda x, a, b: (b, d.dense(3)(x), a),
    "one result twice": lambda x, a, b: ((h := np.tanh(a - b + x)), h, h),
    "a lone gate": lambda x, a, b: (a, a * np.tanh(d.dense(1)(x)) + b, b * np.tanh(SITE)),
    "columns": lambda x, a, b: (b, a * (w := np.tanh(d.dense(8)(x)))[..., 1:4], a + w[..., 2:5]),
    "no state goes out": lambda x, a, b: (d.dense(2)(SITE), a + x, b),
    "dropout after": lambda x, a, b: (d.dropout(0.5)(h := np.tanh(a + d.dropout(0.5)(x))), h, b),
}


@pytest.mark.parametrize("direction", ["forward", "both"])
@pytest.mark.parametrize("name", STEPS)
def test_pointwise_loops(scope, random, name, direction):
    def step(x, state):
        y, a, b = STEPS[name](x, state["a"], state["b"])
        return y, {"a": a, "b": b}

    layer = d.scan(step, state={"a": 3, "b": 3}, direction=direction)
    assert_matches_reference(scope, layer(X), random, {"x": [9, 0, 18, 1, 9, 2]}, seed=1)


@pytest.mark.hardware
def test_long_rows_run_in_windows(scope, random):
    model = random_model(d.lru(40)(X), random)
    x = [normal(random, length, 3) for length in (700, 0, 1500, 30)]
    w = {k.partition(".")[2].removeprefix("scan."): np.float64(v) for k, v in model.params.items()}
    assert_close(np.vstack(scope.compile(model)(x)), [y for row in x for y in lru(w, row)])
