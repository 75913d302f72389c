"""Blocks and branches, equal layers, and the two warnings."""

import json
import pickle

import numpy as np
import pytest
from support import assert_close, normal, random_model
from toolz import pipe

import dflow as d

X = d.sequence(3)


def rms_norm(x):
    gain = d.parameter(x.width, value=1.0, name="gain")
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-6) * gain


def mixer(x):
    return pipe(x, d.block(rms_norm), d.gru(3), d.block(rms_norm))


def test_a_block_computes_its_function_and_prints_as_one_row(random):
    net = pipe(X, d.block(rms_norm, name="norm"), d.dense(2))
    model, x = random_model(net, random), normal(random, 2, 4, 3)
    expected = x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * model.params["norm.gain"]
    assert_close(d.predict(d.cut(model, "norm"), x), expected)
    for each in net, pickle.loads(pickle.dumps(net)):
        assert each.layers == ("x", "norm", "dense")
        assert " ".join(repr(each).splitlines()[2].split()) == "norm block() x [batch, time, 3] 3"
        assert "sqrt" not in each._repr_html_()


def test_names_nest_and_are_numbered_within_each_block():
    model = d.init(pipe(X, d.block(mixer), d.block(mixer), d.block(lambda x: d.dense(1)(x))))
    assert model.layers == ("x", "mixer", "mixer_2", "block")
    assert [name for name in model.params if "_l0" not in name] == [
        "mixer.rms_norm.gain",
        "mixer.rms_norm_2.gain",
        "mixer_2.rms_norm.gain",
        "mixer_2.rms_norm_2.gain",
        "block.dense.weight",
        "block.dense.bias",
    ]


def test_a_shared_block_has_one_set_of_parameters():
    norm = d.shared(d.block(rms_norm), name="norm")
    net = pipe(X, norm, np.tanh, norm)
    assert list(d.init(net).params) == ["norm.gain"]
    assert "shares norm\n" in repr(net) and d.Blueprint.from_json(net.to_json()) == net
    with pytest.raises(d.ShapeError, match="another width"):
        norm(d.sequence(4))


def test_blocks_inside_and_around_a_scan():
    def step(x, state):
        h = d.block(rms_norm, name="norm")(x + state["h"])
        return h, {"h": h}

    net = d.block(d.scan(step, state={"h": 3}, name="cell"), name="outer")(X)
    assert list(d.init(net).params) == ["outer.cell.norm.gain"]


def test_extending_keeps_a_blocks_weights(random):
    model = random_model(pipe(X, d.block(rms_norm), d.dense(2)), random)
    longer = d.extend(model, d.block(rms_norm), after="rms_norm")
    assert list(longer.params) == ["rms_norm.gain", "rms_norm_2.gain"]
    assert (longer.params["rms_norm.gain"] == model.params["rms_norm.gain"]).all()


def test_a_name_used_twice_in_a_block():
    twice = d.block(d.chain(d.dense(2, name="a"), d.dense(2, name="a")), name="b")
    with pytest.raises(d.ShapeError, match=r"'b\.a' is used twice"):
        d.init(twice(X))


def test_branches_are_joined():
    mean, top = d.pool("mean"), d.pool("max")
    assert d.branch(mean, top, name="both")(X) == d.concat(mean(X), top(X), name="both")
    assert d.branch(np.tanh, d.gru(3), join=d.add)(X) == np.tanh(X) + d.gru(3)(X)
    assert d.branch(mean, top, join=np.maximum, name="most")(X).layers[-1] == "most"


def test_layers_that_would_build_the_same_are_equal():
    def layers():
        return [
            d.gru(8),
            d.gru(9),
            d.lstm(8),
            d.gru(8, name="g"),
            d.gru(8, initial=d.final_state(d.gru(8)(X))),
            d.dense(8),
            d.dense(8, bias=False),
            d.chain(d.dense(8), np.tanh),
            d.residual(d.dense(8), np.tanh),
            d.branch(d.dense(8), np.tanh),
            d.block(rms_norm),
            d.block(mixer),
            d.reshape((2, -1)),
            d.standardize([[1, 2], [3, 5]]),
            d.standardize([[1, 2], [3, 6]]),
            d.centered(d.abbreviate()),
            d.word_feature("suffix", ["walking"]),
        ]

    equal = [[one == other for other in layers()] for one in layers()]
    assert (equal == np.eye(len(equal))).all()
    assert len({*layers(), *layers()}) == len(equal)
    tied = d.shared(d.gru(8))
    assert d.chain(tied) == d.chain(tied) and tied != d.shared(d.gru(8))


def test_a_model_prints_differently_from_its_blueprint():
    model = d.init(d.gru(2)(X))
    assert repr(model) == f"Model, with its weights\n{model.blueprint!r}"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.dense(1, activation="softmax")(X), "softmax over one column"),
        (lambda: d.conv1d(1, 2, activation="log_softmax")(X), "softmax over one column"),
        (lambda: pipe(X, d.dense(1), d.activation("softmax")), "softmax over one column"),
        (lambda: d.gru(2, dropout=0.5)(X), "dropout acts between"),
    ],
)
def test_a_pointless_option_warns_but_loads_quietly(build, message):
    with pytest.warns(UserWarning, match=message) as caught:
        net = build()
    assert [each.filename for each in caught] == [__file__]
    assert d.Blueprint.from_json(net.to_json()) == net


@pytest.mark.parametrize(
    ("net", "version"),
    [
        (np.tanh(X + d.dense(3, bias=True)(X)), "1"),
        (d.sequence((3,), missing=False), "1"),
        (d.dense(3, bias=False)(X), "2"),
        (d.sequence(3, missing=True), "2"),
        (d.scan(lambda x, state: (2 * x, state), state={"h": 1})(X), "2"),
        (pipe(X, *[np.tanh] * 2000), "2"),
    ],
)
def test_only_what_is_new_needs_format_2(tmp_path, net, version):
    d.save(d.init(net), tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    assert header["__metadata__"]["dflow.version"] == version
