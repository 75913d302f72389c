import numpy as np
import pytest
from support import (
    assert_close,
    assert_matches_reference,
    assert_streams,
    normal,
    random_model,
    reference,
    reloaded,
)
from toolz import pipe

import dflow as d

X, SITE = d.sequence((4, 3)), d.vector(2, name="site")
WORDS = d.tokens(["a", "Walking", "", "x-ray", "naïve😀"])
LETTERS = d.characters(vocabulary=list("anWgx-😀"), size=5)


def step(x, state):
    h = np.tanh(d.dense(2)(d.concat(x, state["h"])))
    return h, {"h": h}


SPELLING = d.within(d.embedding(3), d.lstm(2, direction="both"), d.abbreviate())
CASES = {
    "summary": pipe(X, d.within(d.gru(5, direction="both"), d.abbreviate()), d.gru(2)),
    "arrays": d.within(d.conv1d(2, 2, padding="valid"), d.dropout(0.4), d.lstm(3))(X),
    "scan": d.within(d.scan(step, state={"h": 2}, direction="both"), d.pool("max"))(X),
    "attention": d.within(lambda x: d.attention(x, x, x, causal=True, window=2))(X),
    "outside": d.within(lambda x: d.gru(2, initial=SITE)(d.concat(x, SITE)), d.pool("mean"))(X),
    "characters": pipe(WORDS, LETTERS, SPELLING),
    "beside features": d.concat(
        pipe(WORDS, LETTERS, d.within(d.embedding(2, word_dropout=0.3), d.pool("sum"))),
        pipe(WORDS, d.word_feature("suffix", vocabulary=["g", "a"], size=1), d.embedding(2)),
        pipe(WORDS, d.characters(["ray"], size=1), SPELLING),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(plan, random, name):
    assert_matches_reference(plan, CASES[name], random, seed=5)


@pytest.mark.parametrize("last", [d.abbreviate(), d.dense(2)], ids=["summary", "arrays"])
def test_lengths_hide_the_rest(plan, random, last):
    gappy, count = d.sequence((4, 3), missing=True), d.sequence(1, name="count")
    model = random_model(d.within(d.gru(5, direction="both"), last, lengths=count)(gappy), random)
    counts, x = random.integers(5, size=(3, 6, 1)), normal(random, 3, 6, 4, 3)
    x[np.arange(4) >= counts] = np.nan
    data, network = {"x": x, "count": counts}, plan.compile(model)
    y, _, pullback = network.vjp(data)
    assert_close(y, reference.run(model.blueprint, model.params, data)[0])
    assert ((pullback(y).inputs["x"] == 0) == np.isnan(x)).all()
    for time in range(6):
        assert_close(network.step({"x": x[:, time], "count": counts[:, time]})[0], y[:, time])
    for wrong in 5, -1, 1.5:
        with pytest.raises(d.ShapeError, match=f"whole numbers from 0 to 4, got {wrong}"):
            network({"x": x, "count": np.full((3, 6, 1), wrong)})


def test_on_a_vector_in_a_step_and_in_another(scope, random):
    summary, x = d.within(d.gru(5), d.abbreviate(), name="w"), normal(random, 2, 9, 4, 3)
    model = random_model(summary(X), random)
    expected = scope.compile(model)(x)

    def run(blueprint, prefix, x):
        params = {prefix + name: each for name, each in model.params.items()}
        return scope.compile(d.Model(blueprint, params))(x)

    assert_close(run(summary(d.vector((4, 3))), "", x[0]), expected[0])
    assert_close(run(d.within(summary)(d.vector((9, 4, 3))), "within.", x), expected)
    in_step = d.scan(lambda x, s: (summary(x + s["h"]), s), state={"h": 1})
    assert_close(run(in_step(X), "scan.", x), expected)


def test_it_streams(scope, random, tmp_path):
    model = reloaded(random_model(CASES["summary"], random), tmp_path)
    assert_streams(scope, model, normal(random, 3, 6, 4, 3))
    model = reloaded(random_model(d.gru(3)(CASES["characters"]), random), tmp_path)
    assert_streams(scope, model, random.choice(["a", "Wang", "", "😀 and more"], (3, 7)))


def nested(depth):
    return d.within(nested(depth - 1)) if depth else d.dense(1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.within(d.gru(2))(d.sequence(3)), "array \\[steps, width\\].*reshape"),
        (lambda: d.within(), "at least one layer"),
        (lambda: d.within(d.gru(2), SITE), "lengths by keyword"),
        (lambda: d.within(d.gru(2), lengths=SITE)(X), "lengths of width 1"),
        (lambda: d.within(lambda x: x + d.sequence(3, name="s"))(X), "sequence .* from outside"),
        (lambda: d.within(d.conv1d(1, 5, padding="valid"))(X), "leave nothing"),
        (lambda: nested(5)(d.vector((1,) * 6)), "more than 4 deep"),
        (lambda: pipe(WORDS, LETTERS, d.embedding(2)), "first layer of within"),
        (lambda: pipe(WORDS, LETTERS, d.within(d.gru(2))), "embedding"),
        (lambda: pipe(WORDS, LETTERS, d.within(d.embedding(2), lengths=SITE[..., 0])), "knows"),
        (lambda: LETTERS(d.tokens(5)), "input of strings"),
        (lambda: d.characters(vocabulary=["ab"]), "single characters"),
        (lambda: d.characters(), "either texts"),
        (lambda: d.characters(["a"], size=1001), "1 to 1,000"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(d.Error, match=message):
        build()


def test_a_shared_layer_cannot_reach_into_any_depth():
    layer = d.shared(d.dense(3))
    with pytest.raises(d.ShapeError, match="Share the whole within"):
        d.init(layer(d.within(d.within(layer))(d.vector((2, 2, 3)))))
