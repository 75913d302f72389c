"""gru_cell, on arrays and in blueprints, against its formulas in float64."""

import numpy as np
import pytest
from support import assert_close, assert_slope, normal
from support.reference import sigmoid

import dflow as d
from dflow import ops

SHAPES = [(7, 3), (7, 5), (8, 10), (8, 5), (10,), (5,)]


def expect(*inputs):
    x, h_last, ru_weight, c_weight, ru_bias, c_bias = map(np.float64, inputs)
    r, u = np.split(sigmoid(np.hstack([x, h_last]) @ ru_weight + ru_bias), 2, axis=1)
    c = np.tanh(np.hstack([x, r * h_last]) @ c_weight + c_bias)
    return r, u, c, u * h_last + (1 - u) * c


def draw(random, rows=7, width=3, hidden=5):
    both = width + hidden
    shapes = (both, 2 * hidden), (both, hidden), (2 * hidden,), (hidden,)
    weights = ops.GRUWeights(*(0.5 * normal(random, *shape) for shape in shapes))
    return normal(random, rows, width), normal(random, rows, hidden), weights


def cell_blueprint():
    cell = ops.gru_cell(d.vector(3), d.vector(5, name="h_last"), name="cell")
    return d.outputs(**cell._asdict())


@pytest.mark.parametrize("used", ["r", "u", "c", "h", "ruch"])
@pytest.mark.parametrize("sizes", [(7, 3, 5), (1, 4, 1), (0, 3, 2)], ids=str)
def test_outputs_and_gradients(scope, random, sizes, used):
    x, h_last, weights = draw(random, *sizes)
    inputs = [x, h_last, *weights]
    outputs = ops.gru_cell(x, h_last, weights, scope=scope)
    for actual, expected in zip(outputs, expect(*inputs), strict=True):
        assert_close(actual, expected)

    given = [normal(random, *h_last.shape) if name in used else None for name in "ruch"]
    d_x, d_h_last, d_weights = ops.gru_cell_backprop(x, h_last, weights, *given, scope=scope)
    for position, gradient in enumerate([d_x, d_h_last, *d_weights]):

        def total(at, position=position):
            results = expect(*inputs[:position], at, *inputs[position + 1 :])
            return sum((a * b).sum() for a, b in zip(results, given, strict=True) if b is not None)

        assert_slope(total, inputs[position], gradient, random, str(position))


def test_a_blueprint_computes_the_same(scope, random):
    x, h_last, weights = draw(random)
    net = scope.compile(d.Model(cell_blueprint(), weights.to_params("cell")))
    y, _, pullback = net.vjp({"x": x, "h_last": h_last})
    for name, expected in zip("ruch", expect(x, h_last, *weights), strict=True):
        assert_close(y[name], expected)

    given = {name: normal(random, 7, 5) for name in "ruch"}
    actual, expected = pullback(given), ops.gru_cell_backprop(x, h_last, weights, *given.values())
    assert_close(actual.inputs["x"], expected.x)
    assert_close(actual.inputs["h_last"], expected.h_last)
    for pair in zip(
        ops.GRUWeights.from_params(actual.params, "cell"), expected.weights, strict=True
    ):
        assert_close(*pair)


def test_a_cell_trains_inside_a_network(random):
    x, h_last, weights = draw(random, rows=64)
    net = d.dense(1)(ops.gru_cell(d.vector(3), d.vector(5, name="h_last")).h)
    start = d.Model(net, {**d.init(net).params, **weights.to_params()})
    data = {"x": x, "h_last": h_last}, x[:, :1] * h_last[:, :1]
    model = d.fit(start, *data, loss="mse", epochs=80, optimizer=d.adam(0.02))
    assert model.history[-1]["loss"] < model.history[0]["loss"] / 5
    for before, after in zip(weights, ops.GRUWeights.from_params(model.params), strict=True):
        assert before.shape == after.shape and not np.array_equal(before, after)


@pytest.mark.parametrize(
    ("x_rows", "h_rows", "rows"), [(7, 7, 7), (None, 7, 7), (7, None, 7), (None, None, None)]
)
def test_shapes_are_inferred(x_rows, h_rows, rows):
    assert ops.gru_cell_shapes([(x_rows, 3), (h_rows, 5), *SHAPES[2:]]) == [(rows, 5)] * 4


@pytest.mark.parametrize("kind", [np.float16, np.float64])
def test_another_type_is_kept_with_a_warning(random, kind):
    x, h_last, weights = draw(random)
    with pytest.warns(UserWarning, match=f"computes in float32, but x is {kind.__name__}") as seen:
        outputs = ops.gru_cell(x.astype(kind), h_last, weights)
    assert seen[0].filename == __file__
    inferred = ops.gru_cell_types([kind, *[np.float32] * 5])
    assert [output.dtype for output in outputs] == inferred == [kind] * 4


@pytest.mark.parametrize(
    ("position", "name"), list(enumerate(["x", "h_last", *ops.GRUWeights._fields]))
)
def test_each_input_is_checked(random, position, name):
    good = [normal(random, *shape) for shape in SHAPES]
    for bad in (None, good[position][None], good[position] * np.nan, good[position] * 1j):
        x, h_last, *weights = *good[:position], bad, *good[position + 1 :]
        with pytest.raises(d.Error, match=f"^{name} (expects|is required)"):
            ops.gru_cell(x, h_last, ops.GRUWeights(*weights))


def test_misuse(random):
    x, h, weights = draw(random)
    transposed = weights._replace(c_weight=weights.c_weight.T)
    closed = d.scope()
    closed.close()
    for message, call in {
        r"h_last expects shape \[7, 5\]": lambda: ops.gru_cell(x, h[:2], weights),
        r"c_weight expects shape \[8, 5\]": lambda: ops.gru_cell(x, h, transposed),
        "width of 1 or more": lambda: ops.gru_cell(x[:, :0], h, weights),
        "got int64": lambda: ops.gru_cell(x.astype(np.int64), h, weights),
        "Make one with GRUWeights": lambda: ops.gru_cell(x, h, tuple(weights)),
        "name only with blueprints": lambda: ops.gru_cell(x, h, weights, name="cell"),
        "scope is closed": lambda: ops.gru_cell(x, h, weights, scope=closed),
        "scope must be": lambda: ops.gru_cell(x, h, weights, scope="cpu"),
        r"d_u expects shape \[7, 5\]": lambda: ops.gru_cell_backprop(x, h, weights, d_u=x),
        "to_params": lambda: ops.gru_cell(d.vector(3), d.vector(5, name="h"), weights),
        "h_last takes a blueprint": lambda: ops.gru_cell(d.vector(3), h),
        "embedding": lambda: ops.gru_cell(d.category(3), d.vector(5, name="h")),
        "'other_ru.weight'": lambda: ops.GRUWeights.from_params(weights.to_params(), "other"),
        "the shapes of .* got 5": lambda: ops.gru_cell_shapes(SHAPES[:5]),
        "the types of .* got 1": lambda: ops.gru_cell_types(["float32"]),
        "got int32": lambda: ops.gru_cell_types(["int32", *["float32"] * 5]),
        "a NumPy type": lambda: ops.gru_cell_types(["real"] * 6),
    }.items():
        with pytest.raises(d.Error, match=message):
            call()
