"""Inference in int8."""

import numpy as np
import pytest
from support import assert_close, normal, random_model
from toolz import pipe

import dflow as d


@pytest.fixture(scope="module", params=[1, 3], ids="{} threads".format)
def int8(request):
    with d.scope(precision="int8", threads=request.param) as opened:
        yield opened


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def dense(weight, bias=None):
    outputs, inputs = weight.shape
    bias = np.zeros(outputs) if bias is None else bias
    return d.Model(d.dense(outputs)(d.vector(inputs)), {"dense.weight": weight, "dense.bias": bias})


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(1, 16, 16), (7, 19, 37), (401, 70, 33), (13, 333, 700)]
)
def test_factors_that_fit_in_bytes_give_the_exact_product(int8, random, rows, inputs, outputs):
    """Each row has a range of its own, and each output a scale."""
    codes = random.integers(-60, 61, size=(outputs, inputs))
    codes[:, :2] = 127, 0
    x = random.integers(0, 256, size=(rows, inputs))
    x[:, -2:] = 0, 255
    x = (x - random.integers(0, 256, size=(rows, 1))) * 2.0 ** random.integers(-9, -4, (rows, 1))
    weight = codes * 2.0 ** random.integers(-14, -10, (outputs, 1))
    bias = normal(random, outputs)
    assert_close(int8.compile(dense(weight, bias))(x), x @ weight.T + bias)


def test_the_largest_factors_saturate_nothing(int8):
    weight = np.repeat([[1.0], [-1.0]], 8, axis=0) * np.ones(4001)
    found = int8.compile(dense(weight))(np.ones((3, 4001)))
    np.testing.assert_allclose(found, np.tile(weight.sum(axis=1), (3, 1)), rtol=0.01)


def test_rows_of_any_size(int8, random):
    weight = normal(random, 20, 40) / 40
    x = normal(random, 5, 40).clip(-1, 1) * np.array([[0], [1e-30], [1], [1e30], [3e38]])
    found = int8.compile(dense(weight))(x).astype(float)
    assert not found[0].any()
    assert max(map(error, found[1:], x[1:] @ weight.T)) < 0.03


def test_a_missing_value_spoils_its_own_row_and_is_not_hidden(int8, random):
    model = random_model(d.dense(16)(d.vector(20, missing=True)), random)
    x = normal(random, 3, 20)
    x[1, 19] = np.nan
    assert np.isnan(int8.compile(model)(x)).sum(axis=1).tolist() == [0, 16, 0]


LAYERS = {
    "lstm": d.lstm(70, layers=2, direction="both"),
    "gru": d.gru(41, layers=2),
    "reset-before gru": d.gru(33, reset="before"),
    "rnn": d.rnn(50),
    "projected lstm": d.lstm(40, projection=21),
    "convolution": d.conv1d(23, 3),
    "min_gru": d.min_gru(30),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("inputs", [3, 19])
def test_layers_are_near_float32_and_a_row_ignores_its_batch(int8, scope, random, layer, inputs):
    model = d.init(pipe(d.sequence(inputs), LAYERS[layer], d.dense(17)))
    x = [normal(random, length, inputs) for length in [9, 40, 1, 17, 0, 17, 3, 26] * 4]
    x[3] = x[3] * 3
    net, expected = int8.compile(model), scope.compile(model)(x)
    found = net(x)
    assert 1e-4 < error(np.concatenate(found), np.concatenate(expected)) < 0.02
    for row in 0, 1, 2:
        assert_close(net([x[row]])[0], found[row])


def test_narrow_matrices_stay_float32(int8, scope, random):
    model = random_model(pipe(d.sequence(7), d.gru(15), d.dense(40), d.dense(3)), random)
    x = normal(random, 2, 9, 7)
    assert_close(int8.compile(model)(x), scope.compile(model)(x))


def test_a_stream_equals_the_whole_and_can_change_precision(int8, scope, random):
    model = d.init(pipe(d.sequence(20), d.lstm(48), d.dense(16)))
    x, net, exact = normal(random, 30, 20), int8.compile(model), scope.compile(model)
    streams = net.keyed_streams()
    assert_close(streams.step(["a"] * 20, x[:20]), net([x[:20]])[0])
    assert streams.swap(exact)
    assert error(streams.step(["a"] * 10, x[20:]), exact([x])[0][20:]) < 0.01


def test_a_stream_does_not_drift(int8, scope, random):
    model = d.init(pipe(d.sequence(16), d.lstm(32), d.gru(32)))
    x = normal(random, 1, 100_000, 16)
    found, expected = (each.compile(model)(x)[0] for each in (int8, scope))
    first, last = (error(found[part], expected[part]) for part in (np.s_[:1000], np.s_[-1000:]))
    assert last < 1.2 * first < 0.03


def test_gradients_are_refused_by_name_and_evaluation_is_not(int8, random):
    model, x = d.init(d.dense(16)(d.vector(16))), normal(random, 4, 16)
    net = int8.compile(model)
    for call in (
        lambda: d.fit(model, x, x, loss="mse", precision="int8"),
        lambda: int8.train(model, loss="mse"),
        lambda: net.grad(x, x, loss="mse"),
        lambda: net.vjp(x),
    ):
        with pytest.raises(d.Error, match="int8 is for inference"):
            call()
    loss = d.evaluate(model, x, x, loss="mse", precision="int8")["loss"]
    assert loss == pytest.approx(np.mean((net(x) - x) ** 2), rel=1e-5)
    assert "int8" in [each.layout for each in net.explain(x)]
    with pytest.raises(d.SetupError, match="int8 needs device='cpu'"):
        d.scope(device="cuda", precision="int8")
