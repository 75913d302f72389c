"""`predict` and `classify` on sources of batches, and on scores that are not numbers."""

import numpy as np
import pytest
from support import assert_close, normal, pad, random_model
from toolz import pipe

import dflow as d

RANDOM = np.random.default_rng(5)
LENGTHS = np.array([4, 0, 2, 7, 1, 5, 3])
X = [normal(RANDOM, length, 3) for length in LENGTHS]
STEPS = pipe(d.sequence(3), d.gru(4), d.dense(3))
MODEL = random_model(
    d.outputs(tags=d.labels(list("abc"))(STEPS), last=d.abbreviate()(STEPS)), RANDOM
)
SOURCE = d.batches(list(zip(X, range(7), strict=True)), 3)


class Loader:
    """An iterable that is no collection, as PyTorch's DataLoader is."""

    def __iter__(self):
        return ([x] for x, _ in SOURCE)


@pytest.mark.parametrize("source", [SOURCE, list(SOURCE), lambda: iter(SOURCE), Loader()], ids=type)
def test_a_source_gives_what_its_rows_do(source):
    actual, expected = d.predict(MODEL, source, batch_size=2), d.predict(MODEL, X)
    assert_close(actual["last"], expected["last"])
    for got, wanted in zip(actual["tags"], expected["tags"], strict=True):
        assert_close(got, wanted)
    names = [["abc"[step.argmax()] for step in row] for row in expected["tags"]]
    assert [row.tolist() for row in d.classify(MODEL, source)["tags"]] == names


def test_padded_batches_are_padded_to_the_longest():
    source = [(pad(X[rows], np.nan), None, LENGTHS[rows]) for rows in (slice(3), slice(3, 7))]
    assert_close(d.predict(MODEL, source)["tags"], d.predict(MODEL, pad(X), LENGTHS)["tags"])


def test_batches_may_be_the_inputs_alone():
    x = normal(RANDOM, 6, 4, 3)
    assert_close(
        d.predict(MODEL, lambda: [x[:4], {"x": x[4:]}])["tags"], d.predict(MODEL, x)["tags"]
    )


def test_shuffled_windows_come_in_the_order_of_a_loop_over_them():
    windows = d.shuffle(d.windows(normal(RANDOM, 20, 3), 4, 1))
    expected = d.predict(MODEL, [x for x, _ in windows])["last"]
    assert_close(d.predict(MODEL, windows, batch_size=5)["last"], expected)


def test_rows_that_are_tuples_are_not_taken_for_batches():
    assert d.predict(d.init(d.vector(2)), [(1, 2), (3, 4)]).tolist() == [[1, 2], [3, 4]]
    rows = [((1, 2), (3, 4)), ((5, 6), (7, 8))]
    assert np.array_equal(d.predict(d.init(d.sequence(2)), rows), rows)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (lambda: [], {}, "gave no batches"),
        (lambda: [3], {}, "item 0 is 3"),
        (lambda: [(X,), ([np.ones((2, 5))],)], {}, "In batch 1 of the source: Input 'x'"),
        (SOURCE, {"lengths": LENGTHS}, "its own lengths"),
    ],
)
def test_faults_of_a_source_are_named(source, options, message):
    with pytest.raises(d.Error, match=message):
        d.predict(MODEL, source, **options)


@pytest.mark.parametrize("head", [d.labels(["a", "b"]), d.dense(3), d.dense(1)], ids=repr)
def test_a_score_that_is_nan_has_no_class(head):
    model = d.init(pipe(d.sequence(1), d.affine(1e30, 0), d.dense(2), d.layer_norm(), head))
    x = [[[0]], [[0], [0], [1e30]]]
    assert np.isnan(d.predict(model, x)[1][:, 0]).tolist() == [False, False, True]
    with pytest.raises(d.ShapeError, match="NaN at row 1, step 2"):
        d.classify(model, x)


def test_an_infinite_score_still_has_a_class():
    model = d.init(d.affine(1e30, 0)(d.vector(3)))
    assert d.classify(model, [[-1e30, 1, 0], [0, 1, 1e30]]).tolist() == [1, 2]
