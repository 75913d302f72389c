"""Each function at the ends of its range, and what is refused as an operator is applied."""

import operator

import numpy as np
import pytest
import scipy.special
from support import assert_close, normal, random_model
from toolz import pipe

import dflow as d

X, GRID = d.sequence(3), d.sequence((2, 3))
SIZES = np.concatenate(
    [[0, 1, 2, 0.5, 88.6, 3e38], np.geomspace(1e-30, 1e30, 241), np.arange(0.05, 9, 0.1)]
)
VALUES = np.concatenate([SIZES, -SIZES, [np.nan]]).astype(np.float32)

UNARY = "exp expm1 log log1p sqrt square sin cos tanh sign isnan negative absolute"
BINARY = (
    "divide power logaddexp maximum minimum less less_equal greater greater_equal equal not_equal"
)


def like_numpy(found, function, *arrays, absolute=1e-37):
    with np.errstate(all="ignore"):
        expected = function(*(each.astype(np.float64) for each in arrays)).astype(np.float32)
    np.testing.assert_allclose(found, expected, rtol=1.5e-6, atol=absolute)


@pytest.mark.parametrize(
    "function",
    [*(getattr(np, name) for name in UNARY.split()), scipy.special.expit, scipy.special.erf],
)
def test_functions_of_one_value(scope, function):
    network = scope.compile(d.init(function(d.vector(len(VALUES), missing=True))))
    like_numpy(network(VALUES[None])[0], function, VALUES)


def test_gammaln_and_its_derivative(scope):
    x = VALUES[
        (VALUES > 1e-20) & (VALUES < 1e30) | (VALUES > -9) & (VALUES < 0) & (VALUES % 1 > 0.1)
    ]
    x = x[x % 1 < 0.9]
    y, _, pullback = scope.compile(d.init(scipy.special.gammaln(d.vector(len(x))))).vjp(x[None])
    like_numpy(y[0], scipy.special.gammaln, x, absolute=2e-6)
    like_numpy(pullback(np.ones_like(y)).inputs[0], scipy.special.digamma, x, absolute=1e-6)


@pytest.mark.parametrize("name", BINARY.split())
def test_functions_of_two_values(scope, name):
    function = getattr(np, name)
    left = np.array([0, 1, -1, 2, -2.5, 0.3, 1e3, -1e3, np.nan], np.float32)[:, None]
    right = np.array([0, 1, -1, 3, -2.5, 0.3, 7, np.inf, -np.inf, np.nan], np.float32)
    network = scope.compile(d.init(function(d.vector(left.shape, missing=True), right)))
    like_numpy(network(left[None])[0], function, left, right)


@pytest.mark.parametrize("power", [-1, -0.5, 0, 0.5, 1, 2, 3, 4, 5])
def test_constant_powers_and_their_slopes(scope, power):
    x = np.array([[0.3, 1, 2.5, 40]], np.float32)
    y, _, pullback = scope.compile(d.init(d.vector(4) ** power)).vjp(x)
    like_numpy(y, lambda x: x**power, x)
    like_numpy(pullback(np.ones_like(x)).inputs, lambda x: power * x ** (power - 1), x)


def test_an_arrays_methods_point_to_the_functions():
    with pytest.raises(AttributeError, match=r"Use np\.mean"):
        X.mean(-1)


def test_nan_wins_a_maximum_and_sorts_last(scope):
    x = d.vector(4, missing=True)
    net = d.outputs(top=np.max(x, axis=-1), low=np.min(x, axis=-1), order=np.sort(x))
    data = np.array([[2, np.nan, -1, 0], [np.nan, 1, np.nan, -0.0], [3, 1, 2, -5]])
    y = scope.compile(d.init(net))(data)
    np.testing.assert_equal(y["top"][:, 0], data.max(axis=-1))
    np.testing.assert_equal(y["low"][:, 0], data.min(axis=-1))
    np.testing.assert_equal(y["order"], np.sort(data))


def test_ties_share_a_gradient(scope):
    x = d.vector(4)
    net = d.outputs(a=np.max(x, axis=-1), b=np.maximum(x, 3), c=np.clip(x, 1, 3))
    pullback = scope.compile(d.init(net)).vjp([[3, 1, 3, 0]])[2]
    assert pullback({"a": [[1]]}).inputs.tolist() == [[0.5, 0, 0.5, 0]]
    assert pullback({"b": np.ones((1, 4))}).inputs.tolist() == [[0.5, 0, 0.5, 0]]
    assert pullback({"c": np.ones((1, 4))}).inputs.tolist() == [[1, 1, 1, 0]]


def test_a_parameter_serves_wherever_a_vector_does(scope):
    p, x = d.parameter(2, [1, 2], name="p"), d.sequence(1)
    net = d.outputs(
        alone=p, beside=d.concat(x, p), repeated=d.repeat(2)(p), kept=d.dropout(0.5)(2 * p)
    )
    y, _, pullback = scope.compile(d.init(net)).vjp([np.zeros((3, 1)), np.zeros((1, 1))])
    assert y["alone"].tolist() == [[1, 2]] * 2 and y["kept"].tolist() == [[2, 4]] * 2
    assert y["beside"][1].tolist() == [[0, 1, 2]] and y["repeated"][0].tolist() == [[1, 2]] * 2
    ones = {key: [np.ones_like(row) for row in rows] for key, rows in y.items()}
    assert pullback(ones).params["p"].tolist() == [2 + 4 + 4 + 4] * 2


def test_a_parameter_starts_at_its_value_with_noise():
    net = X * d.parameter((500, 3), [0, 10, 20], 0.5, name="p")
    noise = d.init(net, seed=3).params["p"] - [0, 10, 20]
    assert 0.49 < abs(noise).max() <= 0.5 and abs(noise.mean()) < 0.03


def test_a_dense_layer_without_a_bias(scope, random):
    model, x = random_model(d.dense(2, bias=False)(X), random), normal(random, 2, 4, 3)
    assert list(model.params) == ["dense.weight"]
    assert_close(scope.compile(model)(x), x @ model.params["dense.weight"].T)


def test_parameters_of_a_step_are_its_own_unless_they_come_from_outside(scope, random):
    rate = d.parameter(3, name="rate")

    def step(x, state):
        h = scipy.special.expit(rate) * state["h"] + x * d.parameter(3, name="gain")
        return h, {"h": h}

    model = random_model(d.scan(step, state={"h": 3}, direction="sum")(X), random)
    assert set(model.params) == {"rate", "scan.gain", "scan.gain_reverse"}
    x, p = normal(random, 2, 2, 3), model.params
    keep = scipy.special.expit(p["rate"])
    first = x[:, 0] * p["scan.gain"] + (x[:, 0] + keep * x[:, 1]) * p["scan.gain_reverse"]
    y, _, pullback = scope.compile(model).vjp(x)
    assert_close(y[:, 0], first)
    slope = keep * (1 - keep) * (x[:, 0] * p["scan.gain"] + x[:, 1] * p["scan.gain_reverse"])
    assert_close(pullback(np.ones_like(y)).params["rate"], slope.sum(0))


def test_columns_keep_their_direction_through_arithmetic_with_constants(scope, random):
    both, x = d.gru(2, direction="both")(X), normal(random, 2, 4, 3)
    model = random_model(d.abbreviate()(both), random)
    changed = d.Model(d.abbreviate()(np.exp(1 - 2 * both**3)[..., ::-1]), model.params)
    assert_close(scope.compile(changed)(x), np.exp(1 - 2 * scope.compile(model)(x) ** 3)[:, ::-1])


def test_columns_keep_their_direction_where_the_operands_agree(scope, random):
    def squashed(x):
        return x / (1 + abs(x)) / np.max(abs(x), axis=-1, keepdims=True) ** 0

    both, x = d.gru(2, direction="both")(X), normal(random, 2, 4, 3)
    model = random_model(d.abbreviate()(both), random)
    changed = d.Model(d.abbreviate()(squashed(both)), model.params)
    assert_close(scope.compile(changed)(x), squashed(scope.compile(model)(x)))


def test_a_state_entry_may_be_a_view_of_another(scope):
    def delay(x, state):
        return state["b"], {"a": x, "b": np.concatenate([state["a"]], axis=-1)}

    net = d.scan(delay, state={"a": (2, 1), "b": (2, 1)})(d.sequence((2, 1)))
    y = scope.compile(d.init(net))(np.arange(1, 5).repeat(2).reshape(1, 4, 2, 1))
    assert y[0, :, 0, 0].tolist() == [0, 0, 1, 2]


def test_a_long_chain_of_operators(scope):
    y = d.vector(2)
    for _ in range(3000):
        y += 1
    assert scope.compile(d.init(y))([[0, 0.5]]).tolist() == [[3000, 3000.5]]


def test_halves_of_halves_make_no_vast_formula(scope, random):
    y, x = d.vector(2**16), normal(random, 2, 2**16)
    while (half := y.width // 2) > 0:
        y = y[..., :half] + y[..., half:]
    found, _, pullback = scope.compile(d.init(y)).vjp(x)
    assert_close(found[:, 0], x.sum(axis=1, dtype=np.float64))
    assert (pullback([[1], [2]]).inputs == [[1], [2]]).all()


def test_operators_write_the_layers_that_mean_the_same():
    y = d.gru(3)(X)
    assert X + y == d.add(X, y) and X - y == d.subtract(X, y) and X * y == d.multiply(X, y)
    assert np.tanh(X)[..., 1:] == pipe(X, d.activation("tanh"), d.columns(1, 3))
    assert np.concatenate([X, y], axis=-1) == d.concat(X, y)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: X + d.vector(4, name="v"), r"\[batch, time, 3\] and \[batch, 4\]"),
        (lambda: GRID / np.ones((3, 2)), r"divide .*\[batch, time, 2, 3\] and \[3, 2\]"),
        (lambda: X @ np.ones((4, 2)), r"\[batch, time, 3\] and \[4, 2\]"),
        (lambda: d.concat(GRID, d.vector(3, name="v")), r"2, 3\] and \[batch, 3\]"),
        (lambda: np.concatenate([GRID, GRID[..., :2]], axis=-2), r"2, 3\] and .*2, 2\]"),
        (lambda: np.stack([X, X[..., :2]], axis=-1), r"3\] and \[batch, time, 2\]"),
        (lambda: d.reshape((4, 2))(GRID), r"\[2, 3\] into \[4, 2\]"),
        (lambda: d.reshape((4, -1))(GRID), r"\[2, 3\] into \[4, -1\]"),
        (lambda: d.parameter((2, 3), [1, 2]), r"\[2, 3\], but its value has \[2\]"),
        (lambda: np.sum(X, axis=-2), "needs axis=-1, got axis=-2"),
        (lambda: X[..., 3], "Cannot index"),
        (lambda: X[..., 2:2], "takes nothing"),
        (lambda: d.tokens(3) * 2, "embedding"),
        (lambda: X * "two", "real numbers"),
        (lambda: X * 1e300, "too large for float32"),
        (lambda: d.vector((10**5, 1)) * d.vector(10**5, name="v"), "up to 500,000,000 values"),
        (lambda: d.init(d.parameter(3) * 2), "has an input"),
        (lambda: d.parameter(3, name="p") + d.parameter(3, name="p"), "'p' is used twice"),
        (lambda: d.init(X * d.parameter(3, name="p") * d.parameter(3, name="p.mean")), "p.mean"),
    ],
)
def test_misfits_name_their_shapes(build, message):
    with pytest.raises(d.ShapeError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: np.sum(X), "sum .* got no axis"),
        (lambda: np.mean(GRID, axis=1), "mean .* from -2 to -1, got axis=1"),
        (lambda: np.cumsum(X), "cumsum .* got no axis"),
        (lambda: np.concatenate([X, X]), "got no axis"),
        (lambda: np.sum(X, axis=-1, dtype=float), "sum takes only"),
        (lambda: np.add(np.ones(3), X, out=np.ones(3)), "out="),
        (lambda: np.median(X, axis=-1), "'median' does not work"),
        (lambda: np.linalg.norm(X), "'linalg.norm' does not work"),
        (lambda: np.add.reduce(X), "'add.reduce' does not work"),
        (lambda: X // 2, "'floor_divide' does not work"),
        (lambda: (X > 0) & (X < 1), "Multiply the conditions"),
        (lambda: X[:, 0], "starts with ..."),
        (lambda: np.where(X == 0, 1, X), "np.equal"),
        (lambda x=X: np.where(x != np.float32(0), 1, x), "np.equal"),
        (lambda x=X: x * (x == 0), "np.equal"),
        (lambda: X[..., X > 0], "cannot depend on the data"),
        (lambda: d.block(lambda x: None)(X), "lack its return"),
        (lambda: 0 < X < 1, "np.where"),
        (lambda: X * d.dense(3), "Apply the layer"),
        (lambda: operator.setitem(X, 0, 1), "cannot be changed"),
        (lambda: d.parameter(3, np.nan), "finite"),
    ],
)
def test_what_blueprints_cannot_do_is_refused_by_name(build, message):
    with pytest.raises(d.OptionError, match=message):
        build()


def test_a_blueprint_is_true_and_not_iterable():
    assert X and X + 1 and not np.iterable(X) and np.array([X, X], object).shape == (2,)
