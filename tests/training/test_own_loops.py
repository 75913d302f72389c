"""`scope.train`: its updates are `fit`'s, and its mistakes are named."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, normal, pad, random_model
from toolz import pipe

import dflow as d

RANDOM = np.random.default_rng(2)
LENGTHS = RANDOM.integers(1, 9, 22)
X = [normal(RANDOM, length, 3) for length in LENGTHS]
Y, WEIGHTS = RANDOM.integers(-1, 3, 22), RANDOM.random(22)
BODY = pipe(d.sequence(3), d.gru(6, layers=2, dropout=0.2), d.abbreviate(), d.dropout(0.1))
MODEL = random_model(d.dense(3)(BODY), RANDOM)
LINE = d.Model(d.dense(1)(d.vector(2)), {"dense.weight": [[1, -2]], "dense.bias": [0.5]})
OPTIONS = {
    "loss": "cross_entropy",
    "optimizer": d.adamw(d.warmup(0.05, 4), weight_decay=0.1, clip_norm=0.5),
    "seed": 7,
    "frozen": "gru.bias_hh_l0",
    "class_weights": [1, 2, 0.5],
    "ignore": -1,
}


def batches():
    for first in (0, 8, 16) * 2:
        rows = slice(first, first + 8)
        options = {"lengths": LENGTHS[rows], "sample_weights": WEIGHTS[rows]}
        yield pad(X[rows], np.nan), Y[rows], options


def test_steps_make_the_updates_of_fit(scope):
    expected = d.fit(
        MODEL, X, Y, **OPTIONS, sample_weights=WEIGHTS, batch_size=8, shuffle=False, epochs=2
    )
    training = scope.train(MODEL, **OPTIONS)
    for x, y, options in batches():
        training.step(x, y, **options)
    assert training.model() == expected != MODEL
    assert training.updates() == 6 and training.model().history == []


def test_grad_and_apply_make_a_step_with_its_dropout(scope):
    whole, halves = scope.train(MODEL, **OPTIONS), scope.train(MODEL, **OPTIONS)
    for x, y, options in batches():
        before = halves.model()
        loss, grads = halves.grad(x, y, **options)
        assert halves.model() == before
        assert grads.keys() == MODEL.params.keys() - {"gru.bias_hh_l0"}
        halves.apply(grads)
        assert loss == pytest.approx(whole.step(x, y, **options), rel=1e-6)
    for name, values in whole.model().params.items():
        assert_close(halves.model().params[name], values, what=name)


def test_a_line_follows_the_arithmetic_of_momentum(scope, random):
    x, y = normal(random, 5, 2).astype(float), normal(random, 5, 1).astype(float)
    training = scope.train(LINE, loss="mse", optimizer=d.sgd(0.1, momentum=0.5))
    weights, velocity, ones = np.array([[1.0], [-2], [0.5]]), 0, np.c_[x, np.ones(5)]
    for _ in range(4):
        errors = ones @ weights - y
        assert_close(training.loss(x, y), np.mean(errors**2))
        loss, grads = training.grad(x, y)
        assert_close(loss, np.mean(errors**2))
        training.apply({name: (3 * grad).tolist() for name, grad in grads.items()})
        velocity = 0.5 * velocity + 3 * 2 * ones.T @ errors / 5
        weights = weights - 0.1 * velocity
    params = training.model().params
    assert_close(np.r_[params["dense.weight"][0], params["dense.bias"]], weights[:, 0])


def test_loss_has_no_dropout(scope):
    options = {"loss": "cross_entropy", "ignore": -1}
    training, expected = scope.train(MODEL, **options), d.evaluate(MODEL, X, Y, **options)["loss"]
    assert training.loss(X, Y) == pytest.approx(expected)
    assert training.grad(X, Y)[0] != pytest.approx(expected)


def test_gradients_of_frozen_parameters_are_passed_over(scope):
    training = scope.train(LINE, loss="mse", optimizer=d.sgd(1), frozen="dense.weight")
    training.apply({"dense.weight": [[np.nan, 1]], "dense.bias": [2]})
    assert training.model().params == {"dense.weight": [[1, -2]], "dense.bias": [-1.5]}


def test_what_is_not_finite_changes_nothing(scope):
    training = scope.train(LINE, loss="mse", optimizer=d.sgd(0.25))
    with pytest.raises(d.TrainingError, match="non-finite loss"):
        training.step([[1e30, 0]], [0])
    with pytest.raises(d.TrainingError, match="non-finite gradient"):
        training.apply({"dense.weight": [[np.nan, 0]], "dense.bias": [1]})
    assert training.step([[1, 1]], [np.nan]) == 0
    assert training.model() == LINE and training.updates() == 0
    assert training.step([[0, 0]], [1.5]) == 1
    assert training.model().params["dense.bias"] == 1


@pytest.mark.parametrize(
    ("grads", "message"),
    [
        ((1.0, {}), "loss, grads = "),
        ({"dense.weight": [[1, 1]]}, "lacks 'dense.bias'"),
        ({"dense.weight": [[1, 1]], "dense.bias": [1], "dense.biass": [1]}, "Did you mean"),
        ({"dense.weight": [[1], [1]], "dense.bias": [1]}, r"shape \[1, 2\], got \[2, 1\]"),
        ({"dense.weight": [["a", "b"]], "dense.bias": [1]}, "real numbers"),
    ],
)
def test_bad_gradients_are_named(scope, grads, message):
    with pytest.raises(d.Error, match=message):
        scope.train(LINE, loss="mse").apply(grads)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": LINE.blueprint}, r"init\(blueprint\)"),
        ({"loss": "msee"}, "Did you mean 'mse'"),
        ({"optimizer": "adam"}, r"adam\(rate\)"),
        ({"frozen": "dense"}, "nothing to train"),
        ({"lr": 0.1}, "optimizer=adam"),
        ({"ignore": 0}, "entropy"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused_at_the_start(scope, changes, message):
    with pytest.raises(d.Error, match=message):
        scope.train(**{"model": LINE, "loss": "mse", **changes})


def test_closing_or_dropping_frees_the_weights(start):
    with d.scope() as scope:
        empty = d.memory()
        with scope.train(MODEL, **OPTIONS) as training:
            assert d.memory() > empty
            with pytest.raises(d.OptionError, match="pickled"):
                pickle.dumps(training)
        idle = d.memory()
        scope.train(MODEL, **OPTIONS)
        assert d.memory() == idle
        orphan = scope.train(MODEL, **OPTIONS)
    assert d.memory() == start
    for each in (training, orphan):
        for call in (each.step, each.grad, each.loss):
            with pytest.raises(d.ClosedError):
                call(X, Y)
        with pytest.raises(d.ClosedError):
            each.model()


def test_threads_take_turns(scope):
    shared, alone = (scope.train(MODEL, **OPTIONS) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(lambda _: shared.step(X, Y), range(12)))
    assert sorted(losses) == sorted(alone.step(X, Y) for _ in range(12))
    assert shared.model() == alone.model()


def test_a_schedule_that_was_pickled_under_its_released_name_still_opens():
    released = (
        b"\x80\x02cdflow._training.schedules\nStepDecay\n)\x81}"
        b"(X\x04\x00\x00\x00rateK\x08X\x05\x00\x00\x00everyK\x02X\x06\x00\x00\x00factorG?\xe0\x00\x00\x00\x00\x00\x00ub."
    )
    assert pickle.loads(released) == d.step_decay(8, 2, factor=0.5)
