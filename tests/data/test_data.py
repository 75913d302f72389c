"""The forms that data comes in and goes out in."""

import numpy as np
import pytest
from support import assert_close, normal, pad
from toolz import pipe

import dflow as d

STEPS = d.init(pipe(d.sequence(3), d.lstm(4, direction="both")))
SUMMARY = d.init(pipe(STEPS.blueprint, d.abbreviate()))
WORDS = d.init(pipe(d.tokens(["the", "cat"]), d.embedding(2)))
IDS = d.init(pipe(d.tokens(5), d.embedding(2)))
PAIR = d.init(d.add(d.sequence(3, name="a"), d.sequence(3, name="b")))
CLEAN = np.arange(24, dtype=np.float32).reshape(2, 4, 3) % 5


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


VARIANTS = {
    "float64": lambda array: array.astype(np.float64),
    "float16": lambda array: array.astype(np.float16),
    "int64": lambda array: array.astype(np.int64),
    "uint8": lambda array: array.astype(np.uint8),
    "object": lambda array: array.astype(object),
    "big-endian": lambda array: array.astype(">f4"),
    "column-major": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_any_real_array_gives_the_same_answer(scope, variant):
    def results(convert):
        x, lengths = convert(CLEAN), convert(np.float32([4, 2]))
        state = {"lstm.h": convert(np.float32(np.arange(16).reshape(2, 2, 4) % 3))}
        d_y = convert(np.float32(np.arange(64).reshape(2, 4, 8) % 3))
        params = {name: convert(abs(value * 4).round()) for name, value in STEPS.params.items()}
        network = scope.compile(d.Model(STEPS.blueprint, params))
        y, last, pullback = network.vjp(x, lengths, state)
        ids = scope.compile(IDS)(convert(CLEAN[0]))
        loss = network.grad(x, d_y, loss="mse")
        return y, dict(last), pullback(d_y, state).params, network(list(x)), ids, loss

    np.testing.assert_equal(results(VARIANTS[variant]), results(np.copy))


def test_the_result_mirrors_the_input(scope, random):
    network, rows = scope.compile(STEPS), [normal(random, length, 3) for length in (2, 5, 0, 3)]
    listed = network(rows)
    assert type(listed) is list and [y.shape for y in listed] == [(2, 8), (5, 8), (0, 8), (3, 8)]
    padded = network(pad(rows, np.nan, steps=7), lengths=[2, 5, 0, 3])
    np.testing.assert_array_equal(padded, pad(listed, steps=7))
    masked = np.ma.masked_invalid(pad(rows, np.nan, steps=7))
    np.testing.assert_array_equal(network(masked, [2, 5, 0, 3]), padded)
    assert padded.dtype == np.float32 and padded.flags.writeable
    assert scope.compile(SUMMARY)(rows).shape == (4, 8)
    np.testing.assert_equal(network([row.tolist() for row in rows]), listed)
    np.testing.assert_equal(network(np.array(rows, object)), listed)


def test_a_layer_that_changes_lengths_changes_the_padded_axis(scope):
    strided = scope.compile(d.init(d.conv1d(2, 2, stride=3)(d.sequence(3))))
    y = strided(np.ones((2, 10, 3)), [7, 3])
    assert y.shape == (2, 4, 2) and y.any(axis=2).sum(axis=1).tolist() == [3, 1]
    assert scope.compile(d.init(d.repeat(5)(d.vector(3))))(np.ones((2, 3))).shape == (2, 5, 3)


def test_results_outlive_their_scope_and_later_calls():
    with d.scope() as scope:
        network = scope.compile(STEPS)
        y, state = network.run(CLEAN)
        kept = y.copy(), {key: entry.copy() for key, entry in state.items()}
        network.run(-CLEAN)
    np.testing.assert_equal((y, dict(state)), kept)


def test_predict_in_small_batches(random):
    rows = [normal(random, length, 3) for length in random.integers(6, size=11)]
    x, lengths = pad(rows), [len(row) for row in rows]
    for model in (STEPS, SUMMARY):
        assert_close(d.predict(model, x, lengths, batch_size=4), d.predict(model, x, lengths))


def test_strings_and_padding_that_is_no_id(scope):
    table, network = WORDS.params["embedding.weight"], scope.compile(WORDS)
    np.testing.assert_equal(network([["cat", "dog", "the"], []]), [table[[2, 0, 1]], table[:0]])
    assert_close(network(np.array([["the", None]]), [1]), [[table[1], [0, 0]]])
    assert not scope.compile(IDS)(np.array([[1, -1, 99, np.nan]]), [1])[0, 1:].any()


def test_lengths_as_one_array_or_by_name(scope):
    network, x = scope.compile(PAIR), {"a": CLEAN, "b": CLEAN}
    expected = pad([2 * CLEAN[0, :1], 2 * CLEAN[1, :3]], steps=4)
    assert_close(network(x, [1, 3]), expected)
    assert_close(network({**x, "b": [CLEAN[0, :1], CLEAN[1, :3]]}, {"a": [1, 3]}), expected)


def test_an_empty_batch(scope):
    y, state = scope.compile(STEPS).run(np.zeros((0, 5, 3)))
    assert y.shape == (0, 5, 8) and state["lstm.c"].shape == (2, 0, 4)
    assert d.predict(STEPS, []) == d.predict(WORDS, []) == []
    assert d.predict(SUMMARY, []).shape == (0, 8)
    assert d.predict(d.init(d.dense(2)(d.vector(3))), []).shape == (0, 2)


def test_length_zero_returns_the_state_given(scope, random):
    given = {"lstm.h": normal(random, 2, 2, 4), "lstm.c": normal(random, 2, 2, 4)}
    y, state = scope.compile(SUMMARY).run(np.zeros((2, 0, 3)), state=given)
    assert state == given and y.shape == (2, 8) and not y.any()


def test_classify():
    scores = np.array([[[0, 1], [3, 2]], [[0, 5], [9, 0]]])
    plain = d.sequence(2)
    assert d.classify(d.init(plain), scores, [2, 1]).tolist() == [[1, 0], [1, -1]]
    both = d.outputs(named=d.labels(["a", "b"])(plain), above=d.columns(0, 1)(plain))
    found = d.classify(d.init(both), list(scores))
    np.testing.assert_equal(found, {"named": [["b", "a"], ["b", "a"]], "above": [[0, 1], [0, 1]]})


@pytest.mark.parametrize(
    ("model", "x", "options", "message"),
    [
        (
            STEPS,
            np.ones((2, 4, 5)),
            {},
            r"Input 'x' expects \[batch, time, 3\], got \[2, 4, 5\].*width",
        ),
        (STEPS, [np.ones((4, 3)), np.ones((4, 2))], {}, r"\[time, 3\] in row 1, got \[4, 2\]"),
        (STEPS, np.ones((4, 3)), {}, "wrap a single example"),
        (STEPS, [[[1, 2, 3], [1, 2]]], {}, "not a rectangular array"),
        (STEPS, None, {}, "got None"),
        (STEPS, iter([CLEAN[0]]), {}, "Make it a list"),
        (STEPS, CLEAN + 1j, {}, "real numbers"),
        (STEPS, CLEAN.astype(str), {}, "real numbers"),
        (STEPS, np.ma.masked_equal(CLEAN, 1), {}, "nan at row 0, step 0, column 1"),
        (STEPS, np.where(CLEAN == 4, np.nan, CLEAN), {}, "nan at row 0, step 1, column 1"),
        (STEPS, np.full((1, 1, 3), 1e39), {}, "finite float32"),
        (STEPS, CLEAN, {"lengths": [4, 5]}, "4 steps.*row 1 has length 5"),
        (STEPS, CLEAN, {"lengths": [-1, 2]}, "row 0 has length -1"),
        (STEPS, CLEAN, {"lengths": [2**32 + 1, 2]}, "whole number"),
        (STEPS, CLEAN, {"lengths": [1.5, 2]}, "whole number"),
        (STEPS, CLEAN, {"lengths": [1]}, "2 rows.*1 lengths"),
        (STEPS, list(CLEAN), {"lengths": [4, 2]}, "no padding"),
        (STEPS, CLEAN, {"state": {"lstm.h": np.ones((2, 3, 4))}}, r"'lstm.h'.*\[2, 2, 4\].*batch"),
        (STEPS, CLEAN, {"state": {"lstm_h": 0}}, "no state entry 'lstm_h'. Did you mean 'lstm.h'"),
        (IDS, [[1], [2, 5]], {}, "0 to 4, got 5 at row 1, step 1"),
        (IDS, [[-1]], {}, "got -1"),
        (IDS, [[2**32]], {}, "0 to 4"),
        (IDS, [["the"]], {}, "real numbers"),
        (WORDS, [[1]], {}, "expects strings, got 1"),
        (WORDS, ["the cat"], {}, r"got 'the cat'. Split each text"),
        (STEPS, [[[1, 2, 3], [4, None, 6]]], {}, "got None at row 0, step 1"),
        (STEPS, [[[1, 2, 10**400]]], {}, "too large"),
        (STEPS, CLEAN, {"lengths": CLEAN[:, :, 0] > 1}, "mask"),
        (STEPS, CLEAN, {"lengths": ["1", "2"]}, "real numbers"),
        (STEPS, CLEAN, {"lengths": {"lstm.h": 0}}, "as state="),
        (IDS, [[1.00000001]], {}, "whole ids"),
        (PAIR, CLEAN, {}, "Pass a dict"),
        (PAIR, {"a": CLEAN}, {}, r"lacks \['b'\]"),
        (PAIR, {"a": CLEAN, "b": CLEAN, "c": CLEAN}, {}, "no input 'c'"),
        (PAIR, {"a": CLEAN, "b": CLEAN[:1]}, {}, "same number of rows"),
        (PAIR, {"a": CLEAN, "b": CLEAN}, {"lengths": {"a": [4, 2]}}, "'add'.*row 1.*2 and 4"),
        (d.init(d.repeat(10**8)(d.vector(3))), CLEAN[0], {}, "limit"),
        (d.init(pipe(d.vector(3), d.repeat(10**8 * 2), d.pool("sum"))), CLEAN[0], {}, "limit"),
    ],
)
def test_bad_data_is_named(scope, model, x, options, message):
    with pytest.raises(d.ShapeError, match=message):
        scope.compile(model).run(x, **options)
