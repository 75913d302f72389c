"""Shuffling, batching, and training on what they give."""

import itertools
import tracemalloc

import numpy as np
import pytest
from support import assert_close, normal, random_model
from toolz import pipe, take

import dflow as d

NET = pipe(d.sequence(2), d.gru(4), d.abbreviate(), d.dense(3))
FORECASTER = pipe(d.sequence(2), d.gru(4), d.abbreviate(), d.dense(6), d.unflatten(3))


@pytest.fixture
def examples(random):
    lengths = random.integers(1, 30, size=45)
    return [(normal(random, size, 2), "abc"[at // 20]) for at, size in enumerate(lengths)]


@pytest.mark.parametrize("source", [range(100), lambda: iter(range(100)), np.arange(100)], ids=type)
def test_a_shuffle_is_a_function_of_seed_and_epoch(source):
    orders = [
        tuple(d.shuffle(source, seed, buffer=30).epoch(epoch))
        for seed, epoch in [(0, 1), (0, 2), (1, 1), (0, 1)]
    ]
    assert len(set(orders)) == 3 and orders[0] == orders[3]
    assert all(sorted(order) == list(range(100)) != list(order) for order in orders)


def test_nothing_is_read_until_it_is_asked_for():
    read = []

    def endless():
        for number in itertools.count():
            read.append(number)
            yield [number], number

    batches = d.batches(d.shuffle(endless, buffer=10), 4)
    assert not read
    assert len(list(take(2, batches))) == 2 and len(read) <= 10 + 3 * 4


def test_batches_by_length_hold_every_example_once(random):
    examples = [
        ({"w": ["a"] * size, "k": "b"}, at) for at, size in enumerate(random.permutation(99))
    ]
    batches = d.batches(examples, 10, by_length=True)
    lengths = [sorted(map(len, x["w"])) for x, _ in batches]
    assert sorted(lengths) == [list(range(99))[at : at + 10] for at in range(0, 99, 10)] != lengths
    assert len(batches) == 10
    for x, y in batches:
        assert x["w"] == [examples[at][0]["w"] for at in y] and x["k"] == ["b"] * len(y)


@pytest.mark.parametrize("truncate", [None, 7])
@pytest.mark.parametrize("form", [lambda each: each, list, lambda each: lambda: iter(each)])
def test_a_source_trains_as_its_rows_do_in_memory(examples, random, form, truncate):
    model, (x, y) = random_model(NET, random), zip(*examples, strict=True)
    options = {"loss": "cross_entropy", "epochs": 2, "truncate": truncate, "metrics": "accuracy"}
    expected = d.fit(model, x, y, batch_size=20, shuffle=False, validation=(x, y), **options)
    source = form(d.batches(examples, 20))  # Each batch has one label.
    actual = d.fit(model, source, validation=source, **options)
    assert actual == expected and actual.history == expected.history
    assert actual.labels == ("a", "b", "c")


def test_a_batch_may_bring_lengths_and_weights(random):
    model, x, y = random_model(NET, random), normal(random, 4, 5, 2), normal(random, 4, 3)
    lengths, weights = [5, 2, 0, 3], [1, 0, 2, 3]
    expected = d.fit(
        model, x, y, loss="mse", lengths=lengths, sample_weights=weights, shuffle=False
    )
    assert d.fit(model, [(x, y, lengths, weights)], loss="mse") == expected


def test_each_epoch_is_shuffled_anew_and_resuming_repeats_it(examples, random):
    model, source = random_model(NET, random), d.batches(d.shuffle(examples), 8)
    options = {"loss": "cross_entropy", "optimizer": d.sgd(0.1)}
    first, _, third = d.epochs(model, source, epochs=3, **options)
    assert d.fit(first, source, epochs=3, **options) == third.model
    by_hand = [batch for epoch in (1, 2, 3) for batch in source.epoch(epoch)]
    assert d.fit(model, by_hand, **options) == third.model
    assert d.fit(model, list(source), epochs=3, **options) != third.model


def test_a_source_is_never_held_whole():
    def source():
        return ((np.ones((50, 5000), np.float32), np.zeros(50)) for _ in range(100))

    model = d.init(pipe(d.vector(5000), d.dense(1)))
    d.fit(model, lambda: take(1, source()), loss="mse")
    tracemalloc.start()
    (checkpoint,) = d.epochs(model, source, loss="mse", epochs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert checkpoint.updates == 100 and peak < 10 * 50 * 5000 * 4


def test_windows_train_and_predict_as_their_arrays_do(random):
    model, series = random_model(FORECASTER, random), normal(random, 60, 2)
    series[-2:, 0] = np.nan  # Only targets reach these rows.
    windows = d.windows(series, 5, 3)
    options = {"loss": "mae", "epochs": 2, "batch_size": 16, "metrics": "rmse"}
    x, y = windows.x, windows.y
    expected = d.fit(model, x, y, shuffle=False, validation=(x, y), **options)
    actual = d.fit(model, windows, shuffle=False, validation=windows, **options)
    assert actual == expected and actual.history == expected.history
    forecasts = d.predict(actual, windows, batch_size=7)
    assert_close(forecasts, d.predict(actual, x))
    assert actual.history[-1]["validation_rmse"] == pytest.approx(d.rmse(forecasts, y), rel=1e-5)
    shuffled = d.fit(model, windows, loss="mae", epochs=2, seed=3)
    assert shuffled == d.fit(model, d.batches(d.shuffle(windows, 3), 32), loss="mae", epochs=2)
    assert d.predict(actual, windows[:0]).shape == (0, 3, 2)


def test_with_no_target_at_all_there_is_a_warning(random):
    model = random_model(NET, random)
    with pytest.warns(UserWarning, match="Every training target is missing"):
        assert d.fit(model, np.ones((2, 3, 2)), np.full((2, 3), np.nan), loss="mse") == model


BATCH = np.ones((2, 4, 2)), np.ones((2, 3, 2))
WINDOWS = d.windows(np.ones((20, 2)), 4, 3)


class Once:
    items = iter([BATCH] * 2)

    def __iter__(self):
        return self.items


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (iter([BATCH]), {}, "can be read only once"),
        (Once(), {"epochs": 3}, "gave no batches in epoch 2"),
        (lambda same=(each for each in [BATCH] * 2): same, {}, "has been read already"),
        ([], {}, "gave no batches"),
        (lambda: 3, {}, "must be an iterable"),
        (BATCH[0], {}, "fit needs y"),
        (list(BATCH[0]), {}, "With no y, fit expects batches"),
        ([BATCH, (np.ones((2, 4, 5)), BATCH[1])], {}, "In batch 1 of the source: Input 'x'"),
        ([BATCH], {"batch_size": 8}, "batch_size does not apply"),
        ([BATCH], {"shuffle": True}, "shuffle does not apply"),
        ([BATCH], {"validation": iter([BATCH])}, "In the validation data.*only once"),
        (d.batches([1], 2), {}, "example 0 is 1"),
        (d.batches([({"a": 1}, 1), ({"b": 1}, 1)], 2), {}, "the same keys"),
        (WINDOWS, {"y": BATCH[1]}, "bring their own targets"),
        (WINDOWS, {"lengths": [4]}, "lengths does not apply"),
        (d.windows(np.ones((20, 2)), 4, 0), {}, "needs windows with targets"),
        (d.windows(np.r_[np.ones(99), np.nan, np.ones(9)], 4, 3), {}, "row 99, column 0"),
    ],
)
def test_faults_are_named(data, options, message):
    with pytest.raises(d.Error, match=message):
        d.fit(d.init(FORECASTER), data, loss="mse", **options)
