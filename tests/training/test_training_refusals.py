"""Rare mistakes in training, and rare ways to spell its options."""

import re

import numpy as np
import pytest
from toolz import pipe

import dflow as d

LINE = d.init(d.dense(1)(d.vector(1)))
CLASSES = d.init(pipe(d.vector(1), d.dense(2), d.labels(["no", "yes"])))
NAMED = d.init(d.outputs(a=d.dense(1)(d.vector(1))))
X, Y = [[1.0], [2.0]], [0, 1]


def squared(predicted, actual):
    return (predicted - actual) ** 2


def fit_unequal_sequences():
    a, b = d.sequence(1, name="a"), d.sequence(1, name="b")
    model = d.init(d.outputs(p=d.gru(1)(a), q=d.gru(1)(b)))
    short, long = np.ones((1, 2, 1)), np.ones((1, 3, 1))
    d.fit(model, {"a": short, "b": long}, {"p": short, "q": long}, loss="mse", truncate=2)


def evaluate_with_a_column_of_targets():
    def loss(predicted, actual):
        return (predicted - np.sum(actual, axis=(-2, -1))) ** 2

    d.evaluate(LINE, X, np.ones((2, 3, 2)), loss=loss, metrics="accuracy")


REFUSALS = {
    "clip_norm must be above 0": lambda: d.sgd(0.1, clip_norm=1e-60),
    "betas must be two numbers": lambda: d.adam(betas=(0.9,)),
    "define __call__(updates)": lambda: d.Schedule()(0),
    "a list of at least one number": lambda: d.quantile([]),
    "a function of two blueprints": lambda: d.trace_loss("mse", LINE),
    "a column for each class": lambda: d.fit(LINE, X, Y, loss="cross_entropy"),
    "Pass y as a dict by name": lambda: d.fit(NAMED, X, Y, loss="mse"),
    "there is no label 'yse'": lambda: d.fit(
        CLASSES, X, Y, loss="cross_entropy", class_weights={"yse": 2}
    ),
    "metrics judge held-out data": lambda: d.fit(LINE, X, Y, loss="mse", metrics="mae"),
    "to have the same lengths": fit_unequal_sequences,
    "accuracy": evaluate_with_a_column_of_targets,
    "got 2": lambda: d.evaluate(LINE, X, [0, 2], loss=squared, metrics="accuracy"),
    "non-finite validation loss": lambda: d.fit(
        d.Model(LINE.blueprint, {"dense.weight": [[1e3]], "dense.bias": [0]}),
        X,
        Y,
        loss="mse",
        validation=([[3e38]], [0]),
    ),
    "non-finite weight": lambda: d.fit(LINE, X, [1e9, 1e9], loss="mse", optimizer=d.sgd(1e35)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_says_what_is_wrong(message):
    with pytest.raises(d.Error, match=re.escape(message)):
        REFUSALS[message]()


def test_ignore_may_name_the_label_of_targets_that_are_ids():
    ignoring = d.evaluate(CLASSES, X, Y, loss="cross_entropy", ignore="no")
    scores = d.predict(CLASSES, X)[1].astype(float)
    assert ignoring["loss"] == pytest.approx(np.logaddexp(*scores) - scores[1], rel=1e-5)


def test_a_first_sequence_that_is_empty_does_not_hide_the_targets_shape():
    model = d.init(d.dense(1)(d.sequence(1)))
    x, y = [np.ones((0, 1)), np.ones((3, 1))], [[], np.tile([2.0, 3.0], (3, 1))]
    expected = np.mean((d.predict(model, x)[1] - [2, 3]) ** 2)
    assert d.evaluate(model, x, y, loss=squared)["loss"] == pytest.approx(expected, rel=1e-5)


def test_a_loss_may_be_a_function_with_no_signature():
    with pytest.raises(d.Error, match="In the loss max"):
        d.evaluate(LINE, X, Y, loss=max)


def test_no_epochs_leave_the_model_as_it_was():
    assert d.fit(LINE, X, Y, loss="mse", epochs=0) == LINE


def test_targets_with_no_steps_at_all_count_for_nothing(scope):
    model = d.init(d.dense(1)(d.sequence(1)))
    assert scope.compile(model).grad([np.ones((0, 1))], [[]], loss=squared)[0] == 0
