"""Exported models give dflow's answers in ONNX Runtime."""

import json

import numpy as np
import pytest
from support import LENGTHS, assert_close, normal, random_inputs, random_model
from support.onnx_runtime import assert_exports, exported, run
from toolz import pipe

import dflow as d
from dflow._layers.stepwise import ACTIVATIONS


def random_blueprint(random, strides=(1, 1, 2, 3)):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    def width():
        return int(random.integers(1, 7))

    def stack():
        direction = pick("forward", "backward", "both", "sum")
        cell, options = pick(
            (d.lstm, {"peephole": pick(False, True)}),
            (d.gru, {"reset": pick("after", "before")}),
            (d.rnn, {"activation": pick("tanh", "sigmoid", "relu")}),
            (d.rnn, {"activation": "relu", "alpha": 0.3}),
        )
        return cell(width(), layers=pick(1, 2), direction=direction, **options)

    def convolution():
        options = {"stride": pick(*strides), "dilation": pick(1, 2)}
        return d.conv1d(
            width(), pick(1, 2, 3, 4), padding=pick("causal", "same", "valid"), **options
        )

    def summary():
        return pick(d.abbreviate(), d.pool(pick("mean", "max", "sum", "first", "last")))

    def stepwise(x):
        return pick(
            d.dense(width(), activation=pick(None, *ACTIVATIONS)),
            d.activation(pick(*ACTIVATIONS)),
            d.activation(pick("elu", "leaky_relu"), alpha=0.4),
            d.affine(random.normal(size=x.width), 0.3),
            d.columns(x.width // 2, x.width),
            d.chain(d.dense(5), d.layer_norm(epsilon=0.1)),
            d.dropout(0.5),
        )(x)

    def joined(x):
        other = pick(stack(), d.chain(stack(), summary()), d.reverse())(x)
        if pick(True, False):
            return d.concat(*pick((x, other), (other, x)))
        return pick(d.add, d.subtract, d.multiply)(d.dense(pick(1, x.width))(other), x)

    x = pick(d.sequence(width()), d.embedding(width())(d.tokens(7)))
    for _ in range(random.integers(2, 6)):
        again = d.chain(summary(), d.repeat(3))
        x = pick(stack(), stack(), convolution(), stepwise, joined, d.reverse(), again)(x)
    return pick(x, stepwise(summary()(x)), d.outputs(steps=x, rows=summary()(x)))


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.filterwarnings("ignore:.*softmax over one column")
def test_random_blueprints_on_ragged_batches(scope, tmp_path, seed):
    random = np.random.default_rng(seed)
    lengths = [[9, 14, 0, 1, 14, 6], [2, 1], [7]][seed % 3]
    assert_exports(scope, tmp_path, random_blueprint(random), random, lengths, state=seed % 2 == 1)


@pytest.mark.parametrize("state", [False, True])
def test_several_inputs_sharing_and_an_encoder(scope, tmp_path, random, state):
    encode = d.shared(d.lstm(4, layers=2))
    past = encode(d.concat(d.sequence(2, name="past"), d.vector(1, name="site")))
    day = d.embedding(3)(d.category(7, name="day"))
    future = d.sequence(3, name="future")
    decoded = d.lstm(4, layers=2, initial=d.final_state(past))(d.concat(future, day))
    lengths = {"past": [5, 0, 2, 9, 9, 1], "future": LENGTHS}
    assert_exports(scope, tmp_path, d.add(decoded, encode(future)), random, lengths, state)


def test_a_centered_forecaster(scope, tmp_path, random):
    layers = d.gru(4), d.abbreviate(), d.dense(12), d.unflatten(3)
    assert_exports(scope, tmp_path, d.centered(*layers, levels=2)(d.sequence(2)), random)


def test_joined_sequences_may_be_padded_differently(tmp_path, random):
    model = random_model(d.add(d.sequence(2, name="a"), d.sequence(2, name="b")), random)
    x = {"a": normal(random, 2, 3, 2), "b": normal(random, 2, 5, 2)}
    lengths = np.array([3, 1])
    actual = run(exported(model, tmp_path), x | {"a_lengths": lengths, "b_lengths": lengths})
    assert_close(actual["y"], d.predict(model, x, lengths))


def test_a_stream_carries_its_state(tmp_path, random):
    model = random_model(pipe(d.sequence(3), d.conv1d(4, 3), d.gru(5), d.dense(2)), random)
    session, x = exported(model, tmp_path, state=True), normal(random, 2, 6, 3)
    state = {"conv1d.history": np.zeros((2, 2, 3), "f"), "gru.h": np.zeros((1, 2, 5), "f")}
    assert [each.name for each in session.get_inputs()] == ["x", "lengths", *state]
    for time, expected in enumerate(d.predict(model, x).swapaxes(0, 1)):
        results = run(session, {"x": x[:, time, None], "lengths": np.ones(2, int), **state})
        state = {key: results[f"next.{key}"] for key in state}
        assert_close(results["y"][:, 0], expected)


def test_strings_and_labels(tmp_path, random):
    net = pipe(d.tokens(["the", "café"]), d.embedding(3), d.dense(2), d.labels(["no", "yes"]))
    model, x = random_model(net, random), np.array([["café", "what", "the"]])
    session = exported(model, tmp_path)
    assert_close(run(session, {"x": x, "lengths": np.array([3])})["y"], d.predict(model, x))
    assert json.loads(session.get_modelmeta().custom_metadata_map["y.labels"]) == ["no", "yes"]


@pytest.mark.parametrize("seed", range(40))
def test_an_export_imports_again(tmp_path, scope, seed):
    random = np.random.default_rng(seed)
    model = random_model(random_blueprint(random, strides=[1]), random)
    d.to_onnx(model, tmp_path / "model.onnx")
    x = random_inputs(model.blueprint, random, [9, 14, 1, 6])
    actual, expected = (scope.compile(m)(x) for m in (d.from_onnx(tmp_path / "model.onnx"), model))
    for name in expected if isinstance(expected, dict) else [slice(None)]:
        assert_close(np.concatenate(actual[name]), np.concatenate(expected[name]), 1e-4)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda _: d.embedding(2)(d.word_feature("case", [["a"]])(d.tokens(["a"]))), "letters"),
        (lambda x: d.outputs(x=d.dense(2)(x)), "two of its inputs and outputs would be 'x'"),
    ],
)
def test_what_onnx_cannot_say_is_refused_and_writes_nothing(tmp_path, layer, message):
    with pytest.raises(d.UnsupportedError, match=message):
        d.to_onnx(d.init(layer(d.sequence(3))), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_wrong_arguments(tmp_path):
    net = d.gru(2)(d.sequence(3))
    with pytest.raises(d.OptionError, match="model first"):
        d.to_onnx("model.onnx", d.init(net))
    with pytest.raises(d.OptionError, match="Call init"):
        d.to_onnx(net, tmp_path / "model.onnx")
    with pytest.raises(FileNotFoundError):
        d.to_onnx(d.init(net), tmp_path / "absent" / "model.onnx")
