"""A sequence gets the same answer alone, in any batch, and in pieces."""

import numpy as np
import pytest
from support import assert_close, normal, pad, reference
from support.networks import CELLS
from support.reference import float64
from toolz import pipe

import dflow as d

pytestmark = pytest.mark.usefixtures("plan")


@pytest.mark.parametrize("plan", ["chosen", "fused", "stepped in shards"], indirect=True)
@pytest.mark.parametrize("direction", ["forward", "backward", "both", "sum"])
@pytest.mark.parametrize("cell", ["lstm", "projected peephole", "gru after", "gru before", "leaky"])
def test_alone_as_in_a_batch(scope, random, cell, direction):
    stack = CELLS[cell](29, layers=2, direction=direction, name="s")
    network = scope.compile(d.init(stack(d.sequence(19))))
    lengths = [9, 40, 1, 17, 0, 17, 3, 26]
    x = [normal(random, length, 19) for length in lengths]
    first = {key: normal(random, *entry.shape) for key, entry in network.run(x)[1].items()}
    d_last = {key: normal(random, *entry.shape) for key, entry in first.items()}
    y, last, pullback = network.vjp(pad(x, np.nan), lengths, first)
    d_y = [normal(random, length, y.shape[2]) for length in lengths]
    together = pullback(pad(d_y, np.nan), d_last)

    def row_of(state, row):
        return {key: entry[:, row : row + 1] for key, entry in state.items()}

    summed = dict.fromkeys(together.params, 0.0)
    for row, length in enumerate(lengths):
        y_alone, last_alone, pullback = network.vjp([x[row]], state=row_of(first, row))
        alone = pullback([d_y[row]], row_of(d_last, row))
        assert_close(y[row, :length], y_alone[0])
        assert_close(together.inputs[row, :length], alone.inputs[0])
        assert not y[row, length:].any() and not together.inputs[row, length:].any()
        for key in first:
            assert_close(row_of(last, row)[key], last_alone[key])
            assert_close(row_of(together.state, row)[key], alone.state[key])
        summed = {name: summed[name] + float64(alone.params[name]) for name in summed}
    for name, gradient in summed.items():
        assert_close(together.params[name], gradient, what=name)


@pytest.mark.parametrize("cell", ["lstm", "projected", "gru after", "gru before", "tanh"])
def test_inference_at_sizes_that_pick_other_kernels(scope, random, cell):
    model = d.init(CELLS[cell](136)(d.sequence(70)))
    network = scope.compile(model)
    for lengths in ([1], [70], [1] * 33, random.integers(1, 12, 40)):
        x = [normal(random, length, 70) for length in lengths]
        expected, _ = reference.run(model.blueprint, model.params, {"x": x})
        assert_close(np.concatenate(network(x)), np.concatenate(expected))


def test_state_carries_a_sequence_across_calls(scope, random):
    blueprint = pipe(d.sequence(3), d.conv1d(4, 3, dilation=2), d.lstm(5, layers=2), d.gru(2))
    network = scope.compile(d.init(blueprint))
    x = [normal(random, length, 3) for length in (12, 3, 7)]
    whole, last = network.run(x)
    state, pieces = None, []
    for start, stop in [(0, 1), (1, 1), (1, 6), (6, 12)]:
        piece, state = network.run([row[start:stop] for row in x], state=state)
        pieces.append(piece)
    for row, parts in enumerate(zip(*pieces, strict=True)):
        assert_close(np.concatenate(parts), whole[row])
    for key, entry in last.items():
        assert_close(state[key], entry)


def test_steps_add_up_to_the_whole(scope, random):
    words = d.embedding(3)(d.tokens(["a", "b"], name="words"))
    layers = (
        d.conv1d(4, 3),
        d.lstm(5),
        d.scan(lambda x, s: (s["h"], {"h": d.add(x, s["h"])}), state={"h": 5}),
    )
    body = pipe(d.concat(words, d.vector(2, name="site")), *layers)
    network = scope.compile(d.init(d.outputs(steps=body, now=d.abbreviate()(body))))
    x = {"words": random.choice(["a", "b", "c"], (3, 6)), "site": normal(random, 3, 2)}
    whole, state = network(x), None
    for time in range(6):
        y, state = network.step({**x, "words": x["words"][:, time]}, state)
        assert_close(y["steps"], whole["steps"][:, time])
    assert_close(y["now"], whole["now"])


@pytest.mark.parametrize(
    "layer",
    [d.gru(2, direction="both"), d.conv1d(2, 3, padding="same"), d.reverse(), d.pool("max")],
    ids=repr,
)
def test_step_refuses_a_model_that_needs_the_whole_sequence(scope, layer):
    network = scope.compile(d.init(d.chain(layer, name="culprit")(d.sequence(3))))
    with pytest.raises(d.OptionError, match="layer 'culprit'"):
        network.step(np.ones((1, 3)), None)


def test_a_sequence_longer_than_one_block_may_be(scope, random):
    # 4 gates of 64 over 128 rows fill a block after 512 steps.
    network = scope.compile(d.init(pipe(d.sequence(2), d.lstm(64), d.abbreviate())))
    x = normal(random, 128, 520, 2)
    y, _, pullback = network.vjp(x)
    y_alone, _, pullback_alone = network.vjp(x[-1:])
    assert_close(y[-1:], y_alone)
    assert_close(pullback(np.ones_like(y)).inputs[-1:], pullback_alone(np.ones((1, 64))).inputs)
