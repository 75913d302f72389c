"""Metrics against scikit-learn and their definitions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from support import normal, pad, random_model
from toolz import pipe

import dflow as d

LENGTHS = [30, 0, 7, 19]
NAMES = np.array(["ADJ", "NOUN", "VERB", "X", "é"])


def forms(*batches):
    """The same rows as lists, padded with rubbish, and flat."""
    yield *batches, None
    yield (
        *(pad(rows, rows[0].flat[0] if rows[0].dtype.kind != "U" else "?????") for rows in batches),
        LENGTHS,
    )
    yield *map(np.concatenate, batches), None


@pytest.mark.parametrize("named", [False, True])
def test_classes(random, named):
    # One class is never predicted, and one never actual.
    said, true = ([random.integers(low, low + 4, size) for size in LENGTHS] for low in (0, 1))
    if named:
        said, true = ([NAMES[row] for row in rows] for rows in (said, true))
    flat = np.concatenate(true), np.concatenate(said)
    for arguments in forms(said, true):
        assert d.accuracy(*arguments) == pytest.approx(metrics.accuracy_score(*flat))
        confusion = d.confusion_matrix(*arguments)
        assert confusion.counts.tolist() == metrics.confusion_matrix(*flat).tolist()
        assert confusion.labels == tuple(NAMES if named else range(5))
        for average in "macro", "weighted", None:
            expected = metrics.precision_recall_fscore_support(
                *flat, average=average, zero_division=0
            )
            actual = d.precision_recall_f1(*arguments, average=average)
            actual = actual if average else np.transpose([actual[key] for key in confusion.labels])
            np.testing.assert_allclose(actual, expected[:3])
    order = confusion.labels[::-1]
    reordered = d.confusion_matrix(said, true, labels=order).counts
    assert reordered.tolist() == metrics.confusion_matrix(*flat, labels=order).tolist()


def test_perplexity(random):
    scores = [3 * normal(random, size, 5) for size in LENGTHS]
    true = [random.integers(5, size=size) for size in LENGTHS]
    odds = np.exp(np.concatenate(scores).astype(float))
    expected = np.exp(metrics.log_loss(np.concatenate(true), odds / odds.sum(1, keepdims=True)))
    for arguments in forms(scores, true):
        assert d.perplexity(*arguments) == pytest.approx(expected)
    named = [NAMES[::-1][row] for row in true]
    assert d.perplexity(scores, named, labels=NAMES[::-1]) == pytest.approx(expected)
    assert d.perplexity([[1e4, -1e4]], [0]) == 1 and d.perplexity([[1e4, -1e4]], [1]) == np.inf


def test_errors(random):
    said, true = ([normal(random, size, 3) for size in LENGTHS] for _ in range(2))
    flat = np.concatenate(true), np.concatenate(said)
    for arguments in forms(said, true):
        assert d.mae(*arguments) == pytest.approx(metrics.mean_absolute_error(*flat))
        assert d.mse(*arguments) == pytest.approx(metrics.mean_squared_error(*flat))
        assert d.rmse(*arguments) == pytest.approx(metrics.mean_squared_error(*flat) ** 0.5)


def test_mase_has_a_unit_for_each_column_and_series(random):
    said, true = random.normal(size=(2, 4, 6, 3))
    histories = [random.normal(size=(20 + row, 3)) * [1, 10, 100] * (row + 1) for row in range(4)]
    histories[0][5, 1] = true[2, 3, 0] = np.nan
    units = np.array([pd.DataFrame(each).diff(7).abs().mean() for each in histories])
    for history, unit in (histories[0], units[0]), (histories, units[:, None]):
        expected = np.nanmean(abs(said - true) / unit)
        assert d.mase(said, true, history=history, period=7) == pytest.approx(expected)


def test_mase_of_windows_pools_no_series_and_spans_no_gap():
    hours = np.r_[0:20, 30:50]
    table = pd.concat(
        pd.DataFrame({"key": key, "hour": hours, "v": 1000 * slope + slope * hours})
        for key, slope in [("a", 1), ("b", 4)]
    )
    train, test = d.split(d.windows(table, 3, 2, time="hour", by="key"), 40)
    assert d.mase(test.y + 2, test, history=train, period=2) == pytest.approx((2 / 2 + 2 / 8) / 2)
    assert d.mase([[1, 1], [1, 1]], [[3, 3], [3, 3]], history=[np.r_[0, 1], np.r_[0, 4]]) == 1.25
    with pytest.raises(d.OptionError, match="several series"):
        d.mase(test.y, test.y, history=train)


def test_an_ignored_class_has_no_share_in_an_average():
    scores = d.precision_recall_f1(["a", "b", "PAD"], ["a", "b", "b"], ignore="PAD")
    assert scores == pytest.approx((1, 0.75, (1 + 2 / 3) / 2))


def test_coverage_reads_each_targets_levels_together():
    predicted = [[[0, 1, 2, 10, 11, 12]], [[2, 1, 0, 10, 11, 12]]]  # The second row's cross.
    assert d.coverage(predicted, [[[2, 11]], [[1, 2]]]) == 0.75
    assert d.coverage(np.array(predicted)[..., :3], [[3], [np.nan]]) == 0
    assert d.coverage(np.array(predicted)[..., :3], [[[0]], [[5]]]) == 0.5


def test_missing_and_ignored_values_count_for_nothing():
    for column in pd.Series, pl.Series, list:
        assert d.mae(np.array([[1], [2], [9]]), column([2, 5, None])) == 2
        assert d.accuracy(list("abab"), column(["a", None, "b", "?"]), ignore="?") == 0.5
    assert d.accuracy([1, 0, 1], pd.array([1, None, 0], "Int64")) == 0.5


@pytest.mark.parametrize(
    ("metric", "loss", "y"),
    [
        ("perplexity", "cross_entropy", [0, 5, np.nan, 2, 2]),
        (
            "coverage",
            d.quantile([0.1, 0.5, 0.9]),
            [[0, 0.5], [9, np.nan], [-0.4, 0], [0, 1], [1, 0]],
        ),
    ],
)
def test_validation_reports_the_same_figures(random, metric, loss, y):
    model, x = random_model(pipe(d.vector(2), d.dense(6)), random), normal(random, 5, 2)
    model = d.fit(model, x, y, loss=loss, validation=(x, y), metrics=metric, batch_size=2)
    expected = getattr(d, metric)(d.predict(model, x), y)
    assert 0 < expected != 1
    assert model.history[0][f"validation_{metric}"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.mae([1, 2], [1]), "2 rows of predicted, but 1 of actual"),
        (lambda: d.mae(np.ones((3, 3)), np.ones((3, 1))), r"actual, \[3, 1\], got \[3, 3\]"),
        (lambda: d.mae([[1, 2], [3]], [[1], [2, 3]]), "in row 0"),
        (lambda: d.mae([1, np.nan], [1, 2]), "predicted expects finite numbers, got nan in row 1"),
        (lambda: d.mae([1], [np.nan]), "nothing to measure"),
        (lambda: d.mae([], []), "nothing to measure"),
        (lambda: d.mae(["a"], [1]), "expects real numbers"),
        (lambda: d.mae({"a": [1]}, [1]), "one output at a time"),
        (lambda: d.mae(np.ones((2, 3)), np.ones((2, 3)), [1, 4]), "within its steps"),
        (lambda: d.accuracy(np.ones((2, 3)), [1, 2]), "classify"),
        (lambda: d.accuracy([0.3], [1]), "got 0.3.*classify"),
        (lambda: d.accuracy(["1"], [1]), "both as names, or both as ids"),
        (lambda: d.accuracy(np.array([[1, -1]]), [[1, -1]]), "Pass lengths="),
        (lambda: d.confusion_matrix(["a"], ["b"], labels=["a"]), "'b' is not among the classes"),
        (lambda: d.confusion_matrix(range(20_000), range(20_000)), "10,000 classes"),
        (lambda: d.perplexity([[1, 2]], ["a"]), "labels=model.labels"),
        (lambda: d.perplexity([[1, 2]], [2]), "2 is not among the classes"),
        (lambda: d.coverage([1, 2], [1, 2]), "a last axis of quantiles"),
        (lambda: d.mase([1], [2], history=[3, 3, 3]), "never changes"),
        (lambda: d.mase([1], [2], history=[3, 4], period=2), "more than 2 steps"),
        (lambda: d.mase([1, 2], [2, 3], history=[[3, 4], [5, 6]]), "history has width 2"),
    ],
)
def test_faults_are_named(call, message):
    with pytest.raises(d.Error, match=message):
        call()
