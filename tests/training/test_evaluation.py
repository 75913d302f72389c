"""`evaluate`, and functions as metrics."""

import functools
import math

import numpy as np
import pytest
from support import assert_close, normal, pad, random_model
from toolz import pipe

import dflow as d

RANDOM = np.random.default_rng(3)
LENGTHS = [4, 0, 2, 7, 1, 5, 3]
X = [normal(RANDOM, length, 3) for length in LENGTHS]
MODEL = random_model(pipe(d.sequence(3), d.dropout(0.5), d.dense(4)), RANDOM)
SCORES = np.vstack(X).astype(float) @ MODEL.params["dense.weight"].T + MODEL.params["dense.bias"]
VALUES, IDS = normal(RANDOM, 22, 4), RANDOM.integers(4, size=22)


def by_row(steps):
    return np.split(steps, np.cumsum(LENGTHS)[:-1])


def median_error(prediction, target):
    return np.median(abs(prediction - target))


@pytest.mark.parametrize("batch_size", [None, 2])
def test_the_figures_of_a_regression_with_holes_and_weights(batch_size):
    y, rows = VALUES.copy(), np.array([1, 1, 0, 2, 0.5, 3, 1])
    y[[0, 9, 20], [1, 3, 0]] = np.nan
    weights = np.repeat(rows, LENGTHS)[:, None] * ~np.isnan(y)
    errors, whole = np.nan_to_num(SCORES - y), (weights > 0).all(axis=1)
    figures = d.evaluate(
        MODEL,
        pad(X, np.nan),
        pad(by_row(y), 99.0),
        lengths=LENGTHS,
        loss="mse",
        metrics=["mae", median_error, "rmse"],
        sample_weights=rows,
        batch_size=batch_size,
    )
    expected = {
        "loss": np.average(errors**2, weights=weights),
        "mae": abs(errors[weights > 0]).mean(),
        "median_error": np.median(abs(errors[whole])),
        "rmse": np.sqrt((errors[weights > 0] ** 2).mean()),
    }
    assert figures == pytest.approx(expected, rel=1e-5) and list(figures) == list(expected)
    assert {type(figure) for figure in figures.values()} == {float}


def test_a_function_sees_all_logits_and_class_ids_once():
    calls = []

    def seen(prediction, target):
        calls.append((prediction, target))
        return len(target)

    model, names = d.extend(MODEL, d.labels(list("abcd"))), np.array(list("abcd"))[IDS]
    figures = d.evaluate(
        model,
        X,
        by_row(names),
        loss="cross_entropy",
        metrics=[seen, "accuracy", d.perplexity],
        ignore="c",
        batch_size=3,
    )
    ((prediction, target),), kept = calls, IDS != 2
    assert_close(prediction, SCORES[kept])
    assert target.dtype.kind == "i" and target.tolist() == IDS[kept].tolist()
    assert figures["seen"] == kept.sum()
    assert figures["accuracy"] == np.mean(SCORES.argmax(1)[kept] == IDS[kept])
    assert figures["perplexity"] == pytest.approx(math.exp(figures["loss"]), rel=1e-5)


def test_a_function_that_changes_its_arrays_disturbs_no_other():
    def spoiler(prediction, target):
        prediction[:], target[:] = 0, 0
        return 0

    y = by_row(VALUES.copy())
    figures = d.evaluate(MODEL, X, y, loss="mse", metrics=[spoiler, median_error])
    assert figures["median_error"] == pytest.approx(np.median(abs(SCORES - VALUES)), rel=1e-5)
    assert np.array_equal(np.vstack(y), VALUES)


def test_windows_and_sources_give_the_figures_of_their_arrays(random):
    net = pipe(d.sequence(2), d.gru(4), d.abbreviate(), d.dense(6), d.unflatten(3))
    model, windows = random_model(net, random), d.windows(normal(random, 50, 2), 5, 3)
    options = {"loss": "mae", "metrics": [median_error, "mse"]}
    errors = d.predict(model, windows) - windows.y
    expected = {
        "loss": abs(errors).mean(),
        "median_error": np.median(abs(errors)),
        "mse": (errors**2).mean(),
    }
    source = d.batches(d.shuffle(windows), 8)
    for data in (windows, source, list(source), lambda: iter(source)):
        assert d.evaluate(model, data, **options) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("truncate", [None, 3])
def test_fit_records_what_evaluate_gives_with_a_sources_weights(truncate):
    weights, options = RANDOM.random(7), {"loss": "huber", "metrics": [median_error, "mae"]}
    y = by_row(VALUES)
    model = d.fit(MODEL, X, y, validation=[(X, y, None, weights)], truncate=truncate, **options)
    figures = d.evaluate(model, X, y, sample_weights=weights, **options)
    recorded = {key: model.history[0][f"validation_{key}"] for key in figures}
    assert recorded == pytest.approx(figures, rel=1e-5)
    assert figures["loss"] != pytest.approx(d.evaluate(model, X, y, **options)["loss"], rel=1e-3)


def test_several_outputs_take_metrics_for_all_or_by_name():
    model = d.extend(MODEL, lambda steps: d.outputs(tags=steps, size=d.affine(2, 0)(steps)))
    y = {"tags": by_row(IDS), "size": by_row(VALUES)}
    options = {"loss": {"tags": "cross_entropy", "size": "mae"}, "loss_weights": {"size": 0.5}}
    figures = d.evaluate(model, X, y, metrics={"size": median_error}, **options)
    assert list(figures) == ["loss", "tags.loss", "size.loss", "size.median_error"]
    assert_close(figures["size.median_error"], np.median(abs(2 * SCORES - VALUES)))
    assert_close(figures["loss"], figures["tags.loss"] + abs(2 * SCORES - VALUES).mean() / 2)

    def count(prediction, target):
        return target.size

    figures = d.evaluate(model, X, y, metrics=["accuracy", count], **options)
    assert list(figures)[3:] == ["tags.accuracy", "tags.count", "size.count"]
    assert (figures["tags.count"], figures["size.count"]) == (22, 88)


def test_a_partial_goes_by_its_functions_name():
    def above(prediction, target, limit):
        return np.mean(prediction > limit, keepdims=True)

    metric = functools.partial(above, limit=0.5)
    figures = d.evaluate(MODEL, X, by_row(VALUES), loss="mse", metrics=metric)
    assert figures["above"] == np.mean(SCORES > 0.5)


def test_a_score_that_is_nan_is_not_counted_as_a_class():
    model = d.init(pipe(d.vector(1), d.affine(1e30, 0), d.dense(2), d.layer_norm()))
    figures = d.evaluate(model, [[1e30]], [0], loss="cross_entropy", metrics="accuracy")
    assert np.isnan(list(figures.values())).all()


def test_with_nothing_to_count_a_function_is_not_called():
    with pytest.warns(UserWarning, match="Every evaluated target is missing"):
        figures = d.evaluate(MODEL, X, by_row(VALUES * np.nan), loss="mse", metrics=d.mae)
    assert figures["loss"] == 0 and math.isnan(figures["mae"])


def loss(prediction, target):
    return 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metrics": "accuracy"}, "goes with the losses"),
        ({"metrics": ["f1"]}, "one of 'accuracy'"),
        ({"metrics": [lambda p, t: 1, lambda p, t: 2]}, "both be named '<lambda>'"),
        ({"metrics": ["mae", d.mae]}, "both be named 'mae'"),
        ({"metrics": [lambda p: 1]}, "takes two arguments"),
        ({"metrics": [loss]}, "both be named 'loss'"),
        ({"metrics": [np.subtract]}, "metric subtract: The result must be one number"),
        ({"metrics": [lambda p, t: None]}, "one number, got None"),
        ({"metrics": [lambda p, t: [p, t[0]]]}, "one number"),
        ({"x": pad(X), "y": None}, "evaluate needs y"),
        ({"x": [(X, by_row(VALUES))], "y": None, "batch_size": 2}, "evaluate: batch_size"),
        ({"model": MODEL.blueprint}, r"init\(blueprint\)"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(d.Error, match=message):
        d.evaluate(**{"model": MODEL, "x": X, "y": by_row(VALUES), "loss": "mse", **changes})
