"""`monitor`, and what a resumed run makes of the best epoch before it."""

import math
import pickle

import numpy as np
import pytest
from support import ROOT, normal
from toolz import pipe

import dflow as d

RANDOM = np.random.default_rng(4)
X, Y = normal(RANDOM, 24, 5, 2), normal(RANDOM, 24, 2)
IDS = (X[:, -1, 0] > 0).astype(int)
MODEL = d.init(pipe(d.sequence(2), d.gru(4), d.abbreviate(), d.dense(2)))
OPTIONS = {"loss": "mse", "optimizer": d.adam(0.02), "validation": (X, Y)}


def scripted(*figures):
    """A metric that gives these figures in turn."""
    coming = iter(figures)

    def score(prediction, target):
        return next(coming)

    return score


def best_line(model):
    (line,) = (line for line in repr(model).splitlines() if line.startswith("Best:"))
    return line


@pytest.mark.parametrize(
    ("figures", "maximize", "best"),
    [
        ([5, 3, 4, 3, 1], False, 2),
        ([5, 3, 6, 6, 2, 9], True, 3),
        ([math.nan, 2, math.nan, 3, 1], False, 2),
        ([math.nan, math.nan, math.nan, 1], True, 1),
    ],
)
def test_patience_and_the_best_weights_follow_the_monitor(figures, maximize, best, tmp_path):
    options = {**OPTIONS, "monitor": "validation_score", "maximize": maximize, "patience": 2}
    checkpoints = list(d.epochs(MODEL, X, Y, metrics=scripted(*figures), **options))
    assert len(checkpoints) == best + 2
    model = d.fit(MODEL, X, Y, metrics=scripted(*figures), epochs=9, **options)
    assert model == checkpoints[-1].best == checkpoints[best - 1].model

    d.save(model, tmp_path / "model")
    d.save(checkpoints[-1], tmp_path / "checkpoint")
    loaded = d.load(tmp_path / "checkpoint")
    copies = d.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), loaded, loaded.best
    for each in (model, *copies):
        assert best_line(each).startswith(f"Best: epoch {best},")


def test_the_plot_marks_the_monitored_epoch():
    options = {**OPTIONS, "metrics": scripted(2, 1, 3), "monitor": "validation_score"}
    axes = d.plot_history(d.fit(MODEL, X, Y, epochs=3, **options))
    assert axes.get_legend_handles_labels()[1][-1] == "best: epoch 2"


def test_higher_accuracy_is_better():
    options = {**OPTIONS, "loss": "cross_entropy", "validation": (X, IDS), "metrics": "accuracy"}
    model = d.fit(MODEL, X, IDS, monitor="validation_accuracy", patience=4, epochs=60, **options)
    figures = [record["validation_accuracy"] for record in model.history]
    assert len(figures) == np.argmax(figures) + 5 < 60
    assert d.accuracy(d.classify(model, X), IDS) == max(figures) > min(figures)


def test_the_training_loss_can_be_watched_with_no_validation():
    line = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[0]], "dense.bias": [0]})
    options = {"loss": "mse", "optimizer": d.sgd(1.5), "monitor": "loss", "patience": 2}
    model = d.fit(line, [[0]], [1], epochs=9, **options)
    assert [record["loss"] for record in model.history] == [1, 4, 16]
    assert model.params["dense.bias"] == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"monitor": "mae", "metrics": "mae"}, "Did you mean 'validation_mae'"),
        ({"monitor": "validation_mae"}, "listed in metrics="),
        ({"monitor": "validation_loss", "validation": None}, "pass validation="),
        ({"monitor": "rate"}, "no 'rate'"),
        ({"monitor": d.mae}, "monitor must be"),
        ({"monitor": "loss", "maximize": "yes"}, "True or False"),
    ],
)
def test_a_bad_monitor_fails_before_any_training(changes, message):
    with pytest.raises(d.OptionError, match=message):
        d.epochs(MODEL, X, Y, **{**OPTIONS, **changes})


def stored(checkpoint, folder):
    d.save(checkpoint, folder / "checkpoint")
    return d.load(folder / "checkpoint")


def test_a_monitored_run_resumes_as_an_unbroken_one(tmp_path):
    def spread(prediction, target):
        return prediction.std()

    options = {**OPTIONS, "metrics": spread, "monitor": "validation_spread", "patience": 3}
    unbroken = list(d.epochs(MODEL, X, Y, epochs=40, **options))
    resumed = list(d.epochs(stored(unbroken[-3], tmp_path), X, Y, epochs=40, **options))
    assert resumed == unbroken[-2:] and resumed[-1].best == unbroken[-4].model


# The weights move away from these targets, so the first epoch is the best of any run.
WORSENING = {**OPTIONS, "validation": (X, -5 - Y), "metrics": "mae", "patience": 2}


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ({"loss": "huber"}, "loss"),
        ({"monitor": "validation_mae"}, "monitor"),
        ({"validation": (X, -6 - Y)}, "validation"),
        ({"validation": (X[:9], -5 - Y[:9])}, "validation"),
        ({"validation": [(X, -5 - Y, None, np.arange(24))]}, "validation"),
    ],
)
def test_other_criteria_warn_and_choose_the_best_epoch_afresh(changes, word, tmp_path):
    first, _, third = d.epochs(MODEL, X, Y + 5, **WORSENING)
    assert third.best == first.model
    options = {**WORSENING, **changes}
    with pytest.warns(UserWarning, match=f"another {word}.*among the new ones"):
        later = list(d.epochs(stored(third, tmp_path), X, Y + 5, **options))
    assert [each.epoch for each in later] == [4, 5, 6]
    assert later[-1].best == later[0].model and best_line(later[-1]).startswith("Best: epoch 4,")
    assert list(d.epochs(stored(later[0], tmp_path), X, Y + 5, **options)) == later[1:]


@pytest.mark.parametrize(
    "changes", [{"frozen": "gru"}, {"sample_weights": np.arange(24)}, {"batch_size": 5}], ids=str
)
def test_other_updates_warn_and_keep_the_best_epoch(changes):
    first = next(d.epochs(MODEL, X, Y + 5, **WORSENING))
    with pytest.warns(UserWarning, match=f"another {next(iter(changes))}, .*unbroken one.$"):
        assert d.fit(first, X, Y + 5, epochs=9, **WORSENING, **changes) == first.model


@pytest.mark.parametrize(
    ("before", "same", "other"),
    [
        ({"class_weights": [1, 2]}, {"class_weights": {1: 2.0}}, {"class_weights": [2, 1]}),
        ({"ignore": 1}, {"ignore": np.int64(1)}, {"ignore": 0}),
        ({"maximize": False}, {}, {"maximize": True}),
        ({"validation": (X, IDS)}, {"validation": (list(X), list(IDS))}, {"validation": None}),
    ],
)
def test_options_are_compared_by_what_they_mean(before, same, other):
    checkpoint = next(d.epochs(MODEL, X, IDS, loss="cross_entropy", **before))
    d.fit(checkpoint, X, IDS, loss="cross_entropy", epochs=2, **same)
    with pytest.warns(UserWarning, match=f"another {next(iter(other))},"):
        d.fit(checkpoint, X, IDS, loss="cross_entropy", epochs=2, **other)


def test_other_levels_loss_weights_and_watched_training_data_warn():
    model = d.extend(MODEL, lambda values: d.outputs(a=values, b=d.dense(2)(values)))
    y, loss = {"a": Y, "b": Y[:, 0]}, {"a": "mse", "b": d.quantile([0.1, 0.9])}
    options = {"x": X, "y": y, "loss": loss, "monitor": "a.loss"}
    checkpoint = next(d.epochs(model, **options))
    for word, changes in {
        "loss": {"loss": {**loss, "b": d.quantile([0.2, 0.9])}},
        "loss_weights": {"loss_weights": {"b": 2}},
        "training data": {"x": 2 * X},
    }.items():
        with pytest.warns(UserWarning, match=f"another {word},.*among the new ones"):
            d.epochs(checkpoint, **{**options, **changes})


def test_a_released_checkpoint_keeps_its_best_epoch_unless_the_loss_is_another():
    checkpoint = d.load(ROOT / "tests/fixtures/checkpoint-1.safetensors")
    options = {"optimizer": d.adam(0.1), "epochs": 9, "validation": ([[1]], [0]), "patience": 3}
    assert d.fit(checkpoint, [[1], [2]], [3, 5], loss="mse", **options) == checkpoint.best
    with pytest.warns(UserWarning, match="loss"):
        model = d.fit(checkpoint, [[1], [2]], [3, 5], loss="mae", **options)
    assert best_line(model).startswith("Best: epoch 3,") and len(model.history) == 6
