"""Against brute force over all paths."""

import numpy as np
import pytest
from support import (
    LENGTHS,
    assert_close,
    assert_matches_reference,
    assert_slope,
    normal,
    random_model,
    reference,
    reloaded,
)
from toolz import pipe

import dflow as d

TAGS = ["I-A", "O", "B-A"]
FREE = pipe(d.sequence(3), d.crf())
BIO = pipe(d.sequence(3), d.labels(TAGS), d.crf(constraints="bio"))
both = pytest.mark.parametrize("blueprint", [FREE, BIO], ids=["free", "bio"])


def paths_of(blueprint, params, scores):
    weights = (params[f"crf.{key}"] for key in ("transitions", "start", "end"))
    paths, totals = reference.all_paths(scores, *weights)
    if blueprint is BIO:
        text = ["O" + "".join(TAGS[tag][0] for tag in path) for path in paths]
        totals[["OI" in each for each in text]] = -np.inf
    return paths, totals


def rows_of(random, scale=1):
    return [scale * normal(random, length, 3) for length in LENGTHS]


def test_marginals_and_their_gradient(plan, random):
    assert_matches_reference(plan, pipe(d.sequence(2), d.dense(3), d.crf()), random)


@both
@pytest.mark.parametrize("scale", [1, 300])
def test_marginals_and_best_paths(plan, random, tmp_path, blueprint, scale):
    model, x = reloaded(random_model(blueprint, random), tmp_path), rows_of(random, scale)
    network = plan.compile(model)
    for scores, logs, best in zip(x, network(x), network.classify(x), strict=True):
        paths, totals = paths_of(blueprint, model.params, scores)
        shares = np.exp(reference.log_softmax(totals))
        assert_close(np.exp(logs), np.einsum("p,ptk->tk", shares, np.eye(3)[paths]))
        assert best.tolist() == [(model.labels or range(3))[tag] for tag in paths[totals.argmax()]]


def test_tied_paths_give_one_whole_path(scope):
    """A, B and B, A tie, and each tag is as likely as the other at each step."""
    params = {"crf.transitions": 5 - 5 * np.eye(2), "crf.start": [0, 0], "crf.end": [0, 0]}
    model = d.Model(d.crf()(d.sequence(2)), params)
    assert d.classify(model, np.zeros((1, 5, 2))).tolist() == [[0, 1, 0, 1, 0]]


@both
@pytest.mark.parametrize("gaps", [False, True])
def test_the_loss_and_its_gradient(plan, random, blueprint, gaps):
    """A missing tag may be any, and does not count as a step."""
    model, x = random_model(blueprint, random), rows_of(random)
    y = [np.float32([2, 0, 1, 2, 2, 0][:length]) for length in LENGTHS]
    if gaps:
        y[1][[0, 3]], y[3][0] = np.nan, np.nan
    weights = random.uniform(0.5, 2, len(x))

    def expected(params):
        total = 0
        for scores, tags, weight in zip(x, y, weights, strict=True):
            paths, totals = paths_of(blueprint, params, scores)
            fits = ((paths == tags) | np.isnan(tags)).all(1)
            total += weight * (np.logaddexp.reduce(totals) - np.logaddexp.reduce(totals[fits]))
        return total / (weights @ [np.isfinite(tags).sum() for tags in y])

    loss, gradients = plan.compile(model).grad(x, y, loss="crf", sample_weights=weights)
    assert_close(loss, expected(model.params))
    for name, value in model.params.items():
        assert_slope(
            lambda at, name=name: expected({**model.params, name: at}),
            value,
            gradients[name],
            random,
            name,
        )


@pytest.mark.hardware
def test_a_long_row_loses_no_precision(scope, random):
    """With no transitions, the steps are independent."""
    params = {name: np.zeros_like(each) for name, each in d.init(FREE).params.items()}
    model, x = d.Model(FREE, params), 50 + normal(random, 1, 20_000, 3)
    logs, y = reference.log_softmax(np.float64(x)), random.integers(3, size=(1, 20_000))
    assert_close(scope.compile(model)(x), logs)
    loss = d.evaluate(model, x, y, loss="crf")["loss"]
    assert_close(loss, -np.take_along_axis(logs, y[..., None], 2).mean())


def test_it_learns_what_only_transitions_can_say(random):
    """Only the first word tells which of two cycles of tags follows."""
    first = random.integers(2, size=64)
    x = [[1 + each] + [0] * random.integers(1, 6) for each in first]
    y = [[f"{'BI'[at > 0]}-{'XY'[row[0] - 1]}" for at in range(len(row))] for row in x]
    model = d.fit(
        d.init(pipe(d.tokens(3), d.embedding(4), d.crf())),
        x,
        y,
        loss="crf",
        optimizer=d.adam(0.2),
        epochs=12,
        validation=(x, y),
        metrics=["accuracy", "entity_f1"],
    )
    assert [row.tolist() for row in d.classify(model, x)] == y
    assert (
        model.history[-1]["validation_accuracy"] == model.history[-1]["validation_entity_f1"] == 1
    )


def test_metrics_judge_the_best_path_and_functions_the_marginals(random):
    model, x = random_model(BIO, random), rows_of(random)
    y = [["B-A", "I-A", "O", "B-A", "B-A", "I-A"][:length] for length in LENGTHS]

    def mass(logs, tags):
        return np.exp(logs).sum() / len(tags)

    figures = d.evaluate(
        model, x, y, loss="crf", metrics=["accuracy", "entity_f1", mass], batch_size=4
    )
    best = d.classify(model, x)
    assert figures["accuracy"] == d.accuracy(best, y) and figures["mass"] == pytest.approx(1)
    assert 0 < figures["entity_f1"] == pytest.approx(d.entity_scores(best, y).f1)


def test_one_output_of_several(scope, random):
    scores = d.dense(3)(d.sequence(3))
    model = random_model(d.outputs(path=d.crf()(scores), each=scores), random)
    x, y = rows_of(random), [random.integers(3, size=length) for length in LENGTHS]
    figures = d.evaluate(
        model, x, {"path": y, "each": y}, loss={"path": "crf", "each": "cross_entropy"}
    )
    assert_close(figures["path.loss"], d.evaluate(d.cut(model, "crf"), x, y, loss="crf")["loss"])


def test_nan_has_no_best_path():
    gappy = d.init(d.crf()(d.sequence(2, missing=True)))
    with pytest.raises(d.ShapeError, match="NaN at row 1"):
        d.classify(gappy, [np.ones((2, 2)), np.array([[1, 2], [np.nan, 0], [3, 4]])])


def fit(y, blueprint=BIO, **options):
    return d.fit(d.init(blueprint), np.ones((2, 2, 3)), y, loss="crf", **options)


FINE = [["O", "B-A"], ["B-A", "I-A"]]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: fit([FINE[0], ["O", "I-A"]]), "'I-A' after 'O' at row 1, step 1.*forbid"),
        (lambda: fit([FINE[0], ["I-A", "O"]]), "'I-A' first at row 1, step 0"),
        (lambda: fit(FINE, class_weights=[1, 2, 3]), "class_weights weigh single steps"),
        (lambda: fit(FINE, sample_weights=np.ones((2, 2))), "one weight for each row"),
        (lambda: fit(FINE, truncate=1), "whole sequence of tags"),
        (lambda: fit(FINE, d.dense(3)(BIO)), "ends in crf"),
        (lambda: d.crf()(d.vector(3)), "expects a sequence"),
        (lambda: d.crf()(d.sequence((2, 3))), "one score for each tag"),
        (lambda: d.crf()(d.sequence(2001)), "up to 2,000 tags"),
        (lambda: d.crf(constraints="iob"), "constraints"),
        (lambda: d.crf(constraints="bio")(d.sequence(3)), "Put labels"),
        (lambda: pipe(d.sequence(1), d.labels(["NOUN"]), d.crf(constraints="bio")), "BIO tags"),
        (lambda: pipe(d.sequence(1), d.labels(["I-A"]), d.crf(constraints="bio")), "lack 'B-A'"),
    ],
)
def test_refusals(act, message):
    with pytest.raises(d.Error, match=message):
        act()
