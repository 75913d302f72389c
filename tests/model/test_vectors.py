import numpy as np
import pytest
from support import normal
from toolz import pipe

import dflow as d

WORDS = ["zebra", "apple", "mango"]
LOWER = pipe(d.tokens(["Apple"]), d.word_feature("lower", vocabulary=WORDS), d.embedding(2))


def test_a_feature_keeps_the_order_that_it_is_given():
    model = d.Model(LOWER, {"embedding.weight": np.arange(8).reshape(4, 2)})
    assert d.predict(model, [["Zebra", "APPLE", "mango", "fig"]])[0][:, 0].tolist() == [2, 4, 6, 0]


@pytest.mark.parametrize("frozen", [(), "embedding"])
def test_vectors_go_by_word_and_train_unless_frozen(random, frozen):
    drawn, vectors = d.init(d.dense(1)(LOWER)), normal(random, 4, 2)
    model = d.with_vectors(drawn, ["mango", "fig", "zebra", "mango"], vectors)
    expected = np.array(drawn.params["embedding.weight"])
    expected[[3, 1]] = vectors[[0, 2]]
    np.testing.assert_array_equal(model.params["embedding.weight"], expected)
    trained = d.fit(model, [["Mango"]], [[[9]]], loss="mse", frozen=frozen)
    assert np.array_equal(trained.params["embedding.weight"], expected) == bool(frozen)


@pytest.mark.parametrize(
    ("blueprint", "words", "vectors", "message"),
    [
        (LOWER, ["apple"], [[1, 2, 3]], "width 2 for each of 1 words"),
        (LOWER, ["Apple"], [[1, 2]], "no word"),
        (LOWER, [b"apple"], [[1, 2]], "each word"),
        (LOWER, ["apple"], [[1, np.nan]], "finite"),
        (d.embedding(2)(d.tokens(3)), ["apple"], [[1, 2]], "embedding of strings"),
        (LOWER + d.embedding(2)(d.tokens(WORDS, name="y")), ["apple"], [[1, 2]], "embedding_2"),
    ],
)
def test_refusals(blueprint, words, vectors, message):
    with pytest.raises(d.Error, match=message):
        d.with_vectors(d.init(blueprint), words, vectors)
