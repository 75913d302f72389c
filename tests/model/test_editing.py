"""Tapping, cutting and extending."""

import numpy as np
import pytest
from support import assert_close, normal, random_inputs, random_model
from toolz import pipe

import dflow as d

NET = pipe(d.sequence(3), d.lstm(5), d.dense(4), d.abbreviate(), d.dense(2))
TRAINED = d.init(NET, seed=1)


def layers(model):
    return [line.split()[0] for line in repr(model.blueprint).splitlines()[1:-1]]


def reloaded(model, folder):
    d.save(model, folder / "model")
    return d.load(folder / "model")


def test_a_tap_gives_each_layers_output_beside_the_models(random, tmp_path):
    model, x = random_model(NET, random), normal(random, 2, 6, 3)
    tapped = d.tap(model, "lstm", "x", "dense", "lstm", "dense_2")
    seen, params = d.predict(tapped, x), model.params
    assert list(seen) == ["dense_2", "lstm", "x", "dense"]
    assert_close(seen["x"], x)
    assert_close(seen["dense"], seen["lstm"] @ params["dense.weight"].T + params["dense.bias"])
    assert_close(seen["dense_2"], d.predict(model, x))
    assert_close(seen["lstm"], d.predict(d.cut(model, "lstm"), x))
    assert tapped.params == params and reloaded(tapped, tmp_path) == tapped
    assert d.tap(NET, "lstm") == d.tap(model, "lstm").blueprint
    assert d.tap(d.tap(model, "lstm"), "x") == d.tap(model, "lstm", "x")


def test_a_tap_keeps_every_input_and_output_and_what_is_shared(random):
    encode = d.shared(d.gru(4, name="outputs"))
    a, b = encode(d.sequence(3, name="a")), encode(d.sequence(3, name="b"))
    model = random_model(d.outputs(left=d.dense(1)(a), right=b), random)
    x = random_inputs(model.blueprint, random)
    seen = d.predict(d.tap(model, "outputs"), x)
    assert list(seen) == ["left", "right", "outputs"]
    assert_close(seen["right"][1], d.predict(model, x)["right"][1])
    assert_close(seen["outputs"][1], d.predict(d.cut(model, "outputs"), x["a"])[1])


@pytest.mark.parametrize("direction", ["forward", "backward", "both", "sum"])
def test_a_tap_reaches_into_a_scan(direction, random):
    def step(x, state):
        gate = d.dense(4, activation="sigmoid", name="gate")(d.concat(x, state["h"]))
        h = d.multiply(gate, d.dense(4, name="value")(x))
        return d.dense(3, name="out")(h), {"h": h}

    cell = d.scan(step, state={"h": 4}, direction=direction)
    model = random_model(pipe(d.sequence(2), cell, d.dense(1)), random)
    x = [normal(random, 5, 2), normal(random, 3, 2)]

    def gates(row, side):
        def dense(name, value):
            weight, bias = (model.params[f"scan.{name}.{p}{side}"] for p in ("weight", "bias"))
            return weight @ value + bias

        h, result = np.zeros(4), []
        for now in row:
            result.append(1 / (1 + np.exp(-dense("gate", np.r_[now, h]))))
            h = result[-1] * dense("value", now)
        return np.array(result)

    expect = {
        "forward": lambda row: gates(row, ""),
        "backward": lambda row: gates(row[::-1], "")[::-1],
        "both": lambda row: np.c_[gates(row, ""), gates(row[::-1], "_reverse")[::-1]],
        "sum": lambda row: gates(row, "") + gates(row[::-1], "_reverse")[::-1],
    }[direction]
    tapped = d.tap(d.tap(model, "scan.gate", "scan.value"), "scan.gate")
    seen = d.predict(tapped, x)
    assert tapped.params == model.params
    for row, gate, y, own in zip(
        x, seen["scan.gate"], seen["dense"], d.predict(model, x), strict=True
    ):
        assert_close(gate, expect(row))
        assert_close(y, own)


@pytest.mark.parametrize("loaded", [False, True])
def test_a_new_head_with_an_old_name_gets_new_weights(loaded, random, tmp_path):
    model = random_model(NET, random)
    model = reloaded(model, tmp_path) if loaded else model
    for head in (d.dense(2), d.dense(2, name="dense_2")):
        swapped = d.extend(model, head, after="abbreviate", seed=3)
        assert swapped.blueprint == NET
        assert d.cut(swapped, "abbreviate") == d.cut(model, "abbreviate")
        for name in ("dense_2.weight", "dense_2.bias"):
            np.testing.assert_array_equal(swapped.params[name], d.init(NET, seed=3).params[name])


def test_new_layers_shift_no_names(random):
    model = random_model(NET, random)
    side = pipe(d.vector(4, name="site"), d.dense(4))
    longer = d.extend(model, lambda y: d.concat(side, y), d.dense(1))
    assert layers(longer) == ["site", "dense_3", *layers(model), "concat", "dense_4"]
    assert d.cut(longer, "dense_2") == model
    assert d.cut(d.extend(model, lambda _: d.concat(side, NET)), "dense_2") == model


def test_a_second_head_leaves_the_first_as_it_was(random):
    model, x = random_model(NET, random), normal(random, 2, 6, 3)
    both = d.extend(
        model, lambda body: d.outputs(new=d.dense(4)(body), old=model.blueprint), after="lstm"
    )
    assert_close(d.predict(both, x)["old"], d.predict(model, x))
    assert not np.array_equal(both.params["dense_3.weight"], model.params["dense.weight"])


def test_a_shared_layer_brings_its_weights_to_a_new_head(random):
    tied = d.shared(d.dense(3))
    model = random_model(pipe(d.vector(3), d.layer_norm(), tied), random)
    swapped = d.extend(model, d.dense(3), tied, after="layer_norm")
    np.testing.assert_array_equal(swapped.params["dense.weight"], model.params["dense.weight"])
    assert not np.array_equal(swapped.params["dense_2.weight"], model.params["dense.weight"])


MODEL = d.init(NET)
HEADS = d.init(d.outputs(lstm=NET, last=NET))
WORDS = d.init(pipe(d.tokens(5), d.embedding(2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.tap(MODEL, "lsmt"), "no layer 'lsmt'. Did you mean 'lstm'"),
        (lambda: d.tap(MODEL), "separate arguments"),
        (lambda: d.tap(MODEL, ["lstm"]), "separate arguments"),
        (lambda: d.tap(MODEL, np.ones((1, 2, 3)), "lstm"), "each name must be a printable string"),
        (lambda: d.tap(WORDS, "x"), "'x' expects numbers"),
        (
            lambda: d.extend(d.cut(TRAINED, "lstm"), lambda y: d.concat(y, TRAINED.blueprint)),
            "'dense' comes from another model",
        ),
        (lambda: d.tap(HEADS, "lstm"), "already comes from layer 'dense_2'"),
        (lambda: d.tap(d.lstm(3), "lstm"), "tap: model must be of type Model"),
        (lambda: d.cut(HEADS, "last"), "comes from 'dense_2'"),
        (lambda: d.extend(NET, d.dense(1)), "Call init"),
        (lambda: d.extend(MODEL), "at least one layer"),
        (lambda: d.extend(MODEL, "lstm", d.dense(1)), "Write after='lstm'"),
        (lambda: d.extend(MODEL, d.dense(1), after="pool"), "no layer 'pool'"),
        (lambda: d.extend(MODEL, d.dense(1, name="lstm")), "'lstm' is used twice"),
        (lambda: d.extend(MODEL, d.gru(1)), "expects a sequence"),
        (lambda: d.extend(MODEL, lambda _: None), "must be of type Blueprint"),
        (lambda: d.extend(HEADS, d.dense(1)), "Name a layer with after="),
        (lambda: d.dense(1)(MODEL), "use extend"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(d.Error, match=message):
        call()
