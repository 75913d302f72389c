"""Every layer and join against the float64 reference and its finite differences."""

import numpy as np
import pytest
from support import assert_close, assert_matches_reference, normal, random_model
from support.networks import CELLS, networks
from toolz import pipe

import dflow as d

pytestmark = pytest.mark.usefixtures("plan")

ACTIVATIONS = "relu leaky_relu elu gelu silu tanh sigmoid hard_sigmoid softplus softmax log_softmax"


@pytest.mark.parametrize("direction", ["forward", "backward", "both", "sum"])
@pytest.mark.parametrize("cell", CELLS)
def test_recurrent_stacks(scope, random, cell, direction):
    blueprint = CELLS[cell](4, layers=2, direction=direction)(d.sequence(3))
    assert_matches_reference(scope, blueprint, random, [3, 5, 0, 1, 5])


@pytest.mark.parametrize("lengths", [[1], [1, 1], [21], [29, 11, 2], [0, 0]], ids=str)
@pytest.mark.parametrize("cell", ["projected peephole", "lstm", "gru after", "gru before", "tanh"])
def test_runs_that_split_into_several_blocks_or_none(scope, random, cell, lengths):
    assert_matches_reference(scope, CELLS[cell](3)(d.sequence(2)), random, lengths)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 5), (5, 1), (6, 6)], ids=str)
@pytest.mark.parametrize("cell", ["lstm", "gru after", "gru before", "tanh"])
def test_widths_of_one_and_equal_widths(scope, random, cell, sizes):
    blueprint = pipe(d.sequence(sizes[0]), CELLS[cell](sizes[1]), d.dense(1), d.dense(2))
    assert_matches_reference(scope, blueprint, random)


@pytest.mark.parametrize(("steps", "width"), [(1, 3), (3, 1), (4, 2)])
def test_unflatten(scope, random, steps, width):
    summary = pipe(d.sequence(3), d.gru(5), d.abbreviate(), d.dense(steps * width))
    assert_matches_reference(scope, pipe(summary, d.unflatten(steps), d.gru(2)), random)


def test_word_features_of_two_inputs(scope, random):
    texts = ["Catch-22", "been", "NATO", "iPhone", "seen", "1984", "uneven", ""]
    sources = d.tokens(texts[:6], name="words"), d.category(texts[2:], name="topic")
    kinds = "lower", "prefix", "suffix", "case", "shape"
    features = [d.word_feature(kind, texts[1:])(x) for kind in kinds for x in sources]
    joined = d.concat(*(d.embedding(2, word_dropout=0.2)(ids) for ids in [*features, sources[0]]))
    assert_matches_reference(scope, d.gru(3)(joined), random, seed=4)


@pytest.mark.parametrize("kind", ACTIVATIONS.split())
def test_activations(scope, random, kind):
    x = d.sequence(5)
    blueprint = d.concat(
        pipe(x, d.affine(3, 0), d.activation(kind)), d.dense(3, activation=kind)(x)
    )
    assert_matches_reference(scope, blueprint, random)


@pytest.mark.parametrize("padding", ["causal", "same", "valid"])
@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"),
    [(1, 1, 1), (3, 1, 1), (4, 1, 1), (2, 1, 3), (3, 2, 1), (2, 3, 2)],
)
def test_convolutions(scope, random, padding, kernel, stride, dilation):
    layer = d.conv1d(
        4, kernel, stride=stride, dilation=dilation, padding=padding, activation="tanh"
    )
    assert_matches_reference(
        scope, pipe(d.sequence(3), layer, d.gru(2)), random, [7, 2, 0, 10, 1, 8]
    )


@pytest.mark.parametrize("name", networks())
def test_networks(scope, random, name):
    assert_matches_reference(scope, networks()[name], random)


@pytest.mark.parametrize("direction", ["forward", "both"])
def test_an_encoder_and_a_decoder_of_other_lengths(scope, random, direction):
    encoder = d.gru(3, direction=direction)(d.sequence(2, name="past"))
    decoder = d.gru(3, direction=direction, initial=d.final_state(encoder))
    blueprint = d.outputs(ahead=decoder(d.sequence(4, name="future")), seen=encoder)
    lengths = {"past": [2, 5, 0, 3], "future": [4, 1, 2, 0]}
    assert_matches_reference(scope, blueprint, random, lengths)


def test_dropout_follows_the_documented_masks(scope, random):
    words = d.embedding(3, word_dropout=0.4)(d.tokens(9))
    side = d.embedding(2, word_dropout=0.5)(d.category(4, name="side"))
    stack = d.lstm(3, layers=3, dropout=0.3, direction="both")
    blueprint = pipe(d.concat(words, side), d.dropout(0.2), stack, d.pool("mean"), d.dropout(0.5))
    assert_matches_reference(scope, blueprint, random, [3, 1, 4], seed=2**40 + 5)


def test_dropout_masks_look_random(scope):
    network = scope.compile(d.init(d.dropout(0.25)(d.sequence(64))))
    x = np.ones((64, 64, 64))
    first, again, other = (network.vjp(x, seed=seed)[0] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(network.vjp(x)[0], x)
    assert_close(np.unique(first), [0, 4 / 3])
    assert abs((first == 0).mean() - 0.25) < 0.005
    for neighbour in (other, *(np.roll(first, 1, axis) for axis in range(3))):
        assert abs(np.corrcoef(first.ravel(), neighbour.ravel())[0, 1]) < 0.01


def test_rows_wider_than_a_tile(scope, random):
    x = d.sequence(2)
    wide = pipe(x, d.dense(1100), d.layer_norm(), d.dropout(0.1))
    blueprint = d.pool("max")(d.multiply(wide, d.dense(1)(x)))
    assert_matches_reference(scope, blueprint, random, [2, 1], seed=1)


def test_a_convolution_of_known_weights(scope):
    blueprint = d.conv1d(1, 2)(d.sequence(1))
    model = d.Model(blueprint, {"conv1d.weight": [[[10, 1]]], "conv1d.bias": [0.5]})
    y, state = scope.compile(model).run(np.array([[[1], [2], [3]]]))
    assert y.ravel().tolist() == [1.5, 12.5, 23.5]
    assert state["conv1d.history"].tolist() == [[[3]]]


def test_softplus_keeps_its_smallest_results(scope):
    x = np.arange(-80, 80, 0.125)[:, None]
    y = scope.compile(d.init(d.activation("softplus")(d.vector(1))))(x)
    np.testing.assert_allclose(y, np.logaddexp(0, x), rtol=1e-6)


def test_tied_maxima_share_one_gradient(scope):
    network = scope.compile(d.init(d.pool("max")(d.sequence(1))))
    _, _, pullback = network.vjp(np.array([[[1], [4], [4]]]))
    assert pullback([[1]]).inputs.ravel().tolist() == [0, 1, 0]


@pytest.mark.parametrize("seed", range(25))
def test_random_blueprints(scope, seed):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    nodes = [d.sequence(pick([1, 2, 3]))]
    for _ in range(4):
        x, width = nodes[-1], pick([2, 3, 4])
        direction = pick(["forward", "backward", "both", "sum"])
        layer = pick(
            [
                pick(list(CELLS.values()))(width, direction=direction, layers=pick([1, 2])),
                d.conv1d(width, pick([1, 2, 3]), padding=pick(["causal", "same"])),
                d.dense(width, activation=pick(ACTIVATIONS.split())),
                d.residual(d.dropout(0.2), d.dense(x.width)),
                d.reverse(),
                lambda x: d.concat(x, pick(nodes)),
                lambda x: d.multiply(x, d.abbreviate()(x)),
            ]
        )
        nodes.append(layer(x))
    lengths = random.integers(6, size=pick([1, 2, 4])).tolist()
    assert_matches_reference(scope, nodes[-1], random, lengths, seed=seed)


def test_a_pullback_can_be_called_again(scope, random):
    blueprint = pipe(d.sequence(3), d.lstm(5, direction="both"), d.gru(4), d.dense(2))
    network = scope.compile(random_model(blueprint, random))
    y, _, pullback = network.vjp(normal(random, 3, 6, 3), [6, 2, 4])
    d_y = normal(random, *y.shape)
    first = pullback(d_y)
    pullback(normal(random, *y.shape), {"gru.h": normal(random, 1, 3, 4)})
    network(normal(random, 9, 9, 3))
    again = pullback(d_y)
    np.testing.assert_array_equal(again.inputs, first.inputs)
    np.testing.assert_equal(again.params, first.params)
    assert again.state == first.state
    assert not pullback(None).inputs.any()
