"""The commonest calls take shorter ways, which must give what the general one does."""

import numpy as np
import pytest
from support import assert_close, normal, pad, random_model
from support.plans import PLANS
from toolz import pipe

import dflow as d


@pytest.mark.parametrize("plan", PLANS, indirect=True)
@pytest.mark.parametrize(
    "head", [d.dense(2), d.abbreviate(), d.reverse(), d.conv1d(2, 2, stride=2)]
)
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint8])
def test_a_padded_batch_gives_what_its_list_does(scope, random, plan, head, dtype):
    network = scope.compile(
        random_model(pipe(d.sequence(3), d.gru(4, direction="both"), head), random)
    )
    rows = [normal(random, length, 3) for length in (3, 6, 0, 1, 6, 4, 5)]
    lengths = np.array([len(row) for row in rows], dtype).repeat(2)[::2]
    expected = network(rows)
    for filler in (7.0, np.nan):
        y = network(pad(rows, filler, 8).astype(np.float32), lengths)
        np.testing.assert_array_equal(
            y, expected if y.ndim == 2 else pad(expected, 0.0, y.shape[1])
        )


@pytest.mark.parametrize("length", [-1, 5, 2**32 + 1, -(2**40)])
def test_a_length_that_does_not_fit_is_named(scope, length):
    network = scope.compile(d.init(d.gru(4)(d.sequence(3))))
    with pytest.raises(d.ShapeError, match=str(length)):
        network(np.ones((2, 4, 3), np.float32), np.array([2, length]))


def test_a_result_is_never_its_input(scope):
    x = np.ones((1, 4, 3), np.float32)
    network = scope.compile(d.init(d.dropout(0.5)(d.sequence(3))))
    y, _, pullback = scope.compile(d.init(d.dense(2)(d.sequence(3)))).vjp(x)
    assert not np.shares_memory(network(x), x)
    x[:] = 5  # The pullback has kept its own copy.
    np.testing.assert_array_equal(
        pullback(np.ones_like(y)).params["dense.weight"], np.full((2, 3), 4)
    )


def test_recorded_steps_serve_any_order_of_batch_sizes_and_ids(scope, random):
    words = d.tokens(["a", "Bb", "cc"], name="words")
    both = d.concat(d.embedding(3)(words), d.embedding(2)(d.category(5, name="site")))
    layers = d.affine([1, 2, 3, 4, 5], 0.5), d.conv1d(4, 3), d.lstm(5, peephole=True), d.gru(20)
    network = scope.compile(random_model(pipe(both, *layers, d.layer_norm()), random))
    streams = network.keyed_streams()
    for number, rows in enumerate([2, 1, 200, 2, 97, 1, 200, 3]):
        x = {
            "words": random.choice(["a", "Bb", "cc", "?"], (rows, 4)),
            "site": random.integers(5, size=rows),
        }
        keys, whole = [f"{number}/{row}" for row in range(rows)], network(x)
        for time in range(4):
            assert_close(streams.step(keys, {**x, "words": x["words"][:, time]}), whole[:, time])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_steps_take_any_array_and_never_change_a_state(scope, random, dtype):
    network = scope.compile(d.init(pipe(d.sequence(3), d.conv1d(4, 2), d.lstm(5, layers=2))))
    x = (3 * normal(random, 2, 6, 3)).astype(dtype)
    x.flags.writeable = False
    whole, states = network(x), [None]
    for time in range(6):
        y, state = network.step(x[:, time], states[-1])
        assert_close(y, whole[:, time])
        states.append(state)
    assert_close(network.step(x[:, 2], states[2])[0], whole[:, 2])
    with pytest.raises(ValueError, match="WRITEABLE"):
        states[1]["lstm.h"].flags.writeable = True


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.float32([[0, np.nan, 0]]), "got nan at row 0, step 0, column 1"),
        (np.array([[0, 0, 1e300]]), "Scale the data down"),
        (np.zeros((1, 4), np.float32), "Its width is 4"),
        (np.zeros((2, 3), np.float32), r"expects shape \[1, 2, 5\]"),
    ],
)
def test_a_bad_step_in_mid_stream_is_named(scope, x, message):
    network = scope.compile(d.init(pipe(d.sequence(3), d.gru(5))))
    _, state = network.step(np.ones((1, 3)), None)
    with pytest.raises(d.ShapeError, match=message):
        network.step(x, state)


def test_networks_that_step_in_turn_share_their_working_memory(random, start):
    blueprint = pipe(d.sequence(2), d.gru(3), d.dense(5000), d.dense(1))
    x = normal(random, 200, 3, 2)
    with d.scope(threads=1) as scope:
        networks = [scope.compile(random_model(blueprint, random)) for _ in range(8)]
        states, outputs = [None] * 8, []
        for time in range(3):
            for number, network in enumerate(networks):
                y, states[number] = network.step(x[:, time], states[number])
                outputs.append(y)
        assert d.memory() - start < 2 * 200 * 5000 * 4
        for number, network in enumerate(networks):
            assert_close(np.stack(outputs[number::8], axis=1), network(x))
            assert_close(network.step(x[:, 0], network.run(x[:, :0])[1])[0], outputs[number])


@pytest.mark.heavy
def test_a_step_that_needs_more_than_one_block_of_memory(random):
    layers = d.gru(1), d.dense(1_000_000, activation="relu"), d.dense(1)
    x = normal(random, 256, 2, 1)
    with d.scope(threads=1) as scope:
        network = scope.compile(d.init(pipe(d.sequence(1), *layers)))
        y = network.step(x[:, 1], network.step(x[:, 0])[1])[0]
        assert_close(y[:3], network(x[:3])[:, 1])


def test_its_own_state_does_not_let_a_network_that_looks_ahead_step(scope):
    network = scope.compile(d.init(d.gru(4, direction="both")(d.sequence(3))))
    _, state = network.run(np.ones((2, 5, 3)))
    with pytest.raises(d.OptionError, match="a piece at a time"):
        network.step(np.ones((2, 3), np.float32), state)


def test_lengths_may_be_a_list(scope, random):
    network = scope.compile(random_model(d.gru(4)(d.sequence(3)), random))
    x = normal(random, 2, 5, 3).astype(np.float32)
    assert_close(network(x, [2, 4]), network(x, np.array([2, 4])))
