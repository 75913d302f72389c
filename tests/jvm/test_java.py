"""The public Java API on blueprints made here, against the reference and against Python."""

import os

import jpype
import numpy as np
import pytest
from support import assert_close, assert_slope, normal, random_inputs, random_model, reference
from support.serving import CAUSAL, mixed
from toolz import pipe

import dflow as d


@pytest.fixture
def java(scope):
    """Java's package dflow, by class name."""
    return lambda name: jpype.JClass(f"dflow.{name}")


@pytest.fixture
def opened(java):
    with java("Scope").cpu() as opened:
        yield opened


@pytest.fixture
def path(tmp_path):
    return jpype.JClass("java.io.File")(str(tmp_path / "model")).toPath()


@pytest.fixture
def load(java, path):
    def load(model):
        d.save(model, str(path))
        return java("Model").load(path)

    return load


@pytest.fixture
def batches(java):
    """A Java map of batches, from lists of rows by name."""

    def batch(rows):
        sequence = np.ndim(rows[0]) == 1 + (np.asarray(rows[0]).dtype.kind == "f")
        items = np.concatenate(rows) if sequence else np.array(rows)
        if items.dtype.kind == "f":
            result = java("Batch").flat(items.ravel().tolist(), items.shape[1])
        else:
            kind = jpype.JInt if items.dtype.kind == "i" else jpype.JString
            result = java("Batch").categories(kind[:](items.tolist()))
        return result.group(*map(len, rows)) if sequence else result

    return lambda data: jpype.JClass("java.util.HashMap")({key: batch(data[key]) for key in data})


def cell(x, state):
    h = d.dense(2, activation="tanh")(d.concat(x, state["h"]))
    return h, {"h": h}


def blueprints():
    x = d.sequence(2, name="signal")
    encoder = d.gru(2)(x)
    last = d.abbreviate()(encoder)
    layers = [
        *(d.rnn(2, direction=way) for way in ("forward", "backward", "both", "sum")),
        *(d.scan(cell, state={"h": 2}, direction=way) for way in ("forward", "both")),
        d.gru(2, initial=d.final_state(encoder)),
        d.scan(cell, state={"h": 2}, initial=d.final_state(encoder)),
        d.scan(lambda now, state: cell(d.add(now, last), state), state={"h": 2}),
        *(d.pool(kind) for kind in ("mean", "max", "sum", "first", "last")),
        *(
            d.conv1d(2, kernel, stride=stride, padding=padding)
            for kernel, stride in [(1, 1), (2, 1), (2, 2)]
            for padding in ("causal", "same", "valid")
        ),
        d.reverse(),
        d.crf(),
        d.gru(2, initial=d.parameter(2)),
        d.gru(2, initial=last),
        lambda x: d.attention(x, x, x),
        lambda x: d.attention(x, x, x, causal=True),
        lambda x: d.attention(x, x, x, causal=True, window=2),
        d.layer_norm(),
        d.chain(d.abbreviate(), d.repeat(2)),
        d.chain(d.abbreviate(), d.unflatten(2)),
    ]
    others = [d.add(x, d.dense(2)(last)), d.dense(1)(d.vector(2)), d.repeat(2)(d.vector(2))]
    joined = d.concat(x, d.repeat(2)(d.vector(2, name="v")))
    return [*(layer(x) for layer in layers), *others, joined, mixed()]


def test_both_languages_refuse_the_same_layers(load, java):
    def obstacle(check, kind):
        try:
            check()
        except kind as error:
            return str(error).partition("but ")[2]

    found = set()
    for blueprint in blueprints():
        expected = obstacle(lambda b=blueprint: b._graph.need_causal("step"), d.OptionError)
        assert obstacle(load(d.init(blueprint)).checkStreamable, java("DflowException")) == expected
        found.add(expected and expected.split("' ")[-1])
    assert len(found) == 13  # No obstacle, and each reason.


def test_steps_with_every_kind_of_input(load, opened, batches, random):
    model = random_model(mixed(), random)
    x = random_inputs(model.blueprint, random, [4, 4, 4])
    expected, _ = reference.run(model.blueprint, model.params, x)
    network = opened.compile(load(model))
    state = network.model().initialState()
    for step in range(4):
        now = {**x, **{name: [row[step] for row in x[name]] for name in ("word", "signal")}}
        result = network.step(batches(now), state)
        state, outputs = result.state(), result.outputs()
        assert_close(np.array(outputs["now"].toVectors()), [row["now"][step] for row in expected])
    assert_close(np.array(outputs["level"].toVectors()), [row["level"] for row in expected])


def test_the_initial_state_leaves_a_decoder_its_encoders(load, opened, batches, random):
    encoder = d.lstm(3)(d.sequence(2, name="before"))
    model = random_model(d.lstm(3, initial=d.final_state(encoder))(d.sequence(1)), random)
    x = random_inputs(model.blueprint, random)
    network = opened.compile(load(model))
    result = network.run(batches(x), network.model().initialState())
    for name, entry in reference.run(model.blueprint, model.params, x)[1].items():
        assert_close(np.array(result.state().get(name)), entry)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes and links")
@pytest.mark.parametrize("language", ["Python", "Java"])
def test_saving_follows_a_dangling_link_and_spares_a_pipe(java, load, tmp_path, language):
    model = d.init(CAUSAL)

    def save(name):
        path = jpype.JClass("java.io.File")(str(tmp_path / name)).toPath()
        return d.save(model, str(path)) if language == "Python" else load(model).save(path)

    (tmp_path / "link").symlink_to("new")
    save("link")
    assert (tmp_path / "link").is_symlink() and d.load(tmp_path / "new") == model
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises((d.FileError, java("FileException")), match="a pipe or a device"):
        save("pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_classify_gives_the_best_labels(java, load, opened, batches, random):
    hidden = d.gru(4)(d.sequence(2))
    head = d.chain(d.dense(3), d.labels(["a", "é", "c"]))
    blueprint = d.outputs(tags=head(hidden), kind=head(d.abbreviate()(hidden)), plain=hidden)
    model, x = random_model(blueprint, random), random_inputs(blueprint, random)
    actual, expected = opened.compile(load(model)).classify(batches(x)), d.classify(model, x)
    assert list(actual) == ["tags", "kind"]
    assert [list(row) for row in actual["tags"].toTokens()] == list(map(list, expected["tags"]))
    assert list(actual["kind"].toCategories()) == list(expected["kind"])
    with pytest.raises(java("ShapeException"), match="needs an output with labels"):
        opened.compile(load(d.init(hidden))).classify(batches(x))


def test_the_gradient_is_the_references_slope(java, load, opened, batches, random):
    model = random_model(CAUSAL, random)
    x = random_inputs(CAUSAL, random)
    y = [normal(random, len(row), 2) for row in x["x"]]
    y[1][2, 0] = np.nan  # A missing target counts for nothing.
    target = batches({"y": y})["y"]
    gradient = opened.compile(load(model)).grad(batches(x), target, java("Loss").mse(), 0)

    def loss(params):
        return np.nanmean(
            (np.concatenate(reference.run(CAUSAL, params, x)[0]) - np.concatenate(y)) ** 2
        )

    assert gradient.loss() == pytest.approx(loss(model.params), rel=1e-5)
    for name, value in model.params.items():
        slope = np.array(gradient.get(name)).reshape(value.shape)
        assert_slope(
            lambda at, name=name: loss({**model.params, name: at}), value, slope, random, name
        )


def test_training_matches_python_and_python_loads_it(java, load, opened, batches, path, random):
    hidden = pipe(
        d.tokens(["é", "<b>"]), d.embedding(3), d.dropout(0.3), d.lstm(4, direction="both")
    )
    summary = d.abbreviate()(hidden)
    blueprint = d.outputs(
        tag=pipe(hidden, d.dense(3), d.labels(["a", "b", "c"])),
        kind=d.dense(4)(summary),
        size=d.dense(4)(summary),
        flag=d.dense(1)(summary),
        far=d.dense(2)(summary),
        near=d.dense(2)(summary),
    )
    model, x = random_model(blueprint, random), random_inputs(blueprint, random)
    y = {
        "tag": [random.choice(["a", "b", "c"], len(row)) for row in x["x"]],
        "kind": random.integers(4, size=6),
        "flag": random.random((6, 1), np.float32),
        **{name: 2 * normal(random, 6, 2) for name in ("size", "far", "near")},
    }
    loss = java("Loss")
    pairs = {
        "tag": ("cross_entropy", loss.crossEntropy()),
        "kind": ("cross_entropy", loss.crossEntropy().weight(0.5)),
        "size": (d.quantile([0.25, 0.5]), loss.quantile(0.25, 0.5)),
        "flag": ("binary_cross_entropy", loss.binaryCrossEntropy()),
        "far": ("huber", loss.huber()),
        "near": ("mae", loss.mae()),
    }
    expected = d.fit(
        model,
        x,
        y,
        loss={name: pair[0] for name, pair in pairs.items()},
        loss_weights={"kind": 0.5},
        optimizer=d.adamw(d.step_decay(0.02, 1, factor=0.5), weight_decay=0.1, clip_norm=0.5),
        epochs=3,
        shuffle=False,
        seed=5,
    )
    optimizer = java("Optimizer").adamw(0, 0.1).schedule(lambda n: 0.02 * 0.5**n).clipNorm(0.5)
    losses = jpype.JClass("java.util.HashMap")({name: pair[1] for name, pair in pairs.items()})
    training = opened.train(load(model), losses, optimizer, 5)
    seen = [training.step(batches(x), batches(y)) for _ in range(3)]
    assert seen == pytest.approx([record["loss"] for record in expected.history], rel=1e-5)
    training.model().save(path)
    trained = d.load(str(path))
    assert trained.blueprint == blueprint
    for name, values in expected.params.items():
        assert_close(trained.params[name], values, what=name)


def test_losses_from_python_train_as_they_do_there(java, load, opened, batches, path, random):
    def gaussian(prediction, target):
        return prediction[..., 2:] + (target - prediction[..., :2]) ** 2 / np.exp(
            prediction[..., 2:]
        )

    def distance(prediction, target):
        return np.sqrt(np.sum((prediction[..., :2] - target) ** 2, axis=-1))

    def worst_of_each(prediction, target):
        return d.pool("max")(abs(prediction[..., :2] - target))

    def worst(prediction, target):
        return np.sum(worst_of_each(prediction, target), axis=-1)

    functions = {each.__name__: each for each in (gaussian, distance, worst_of_each, worst)}
    hidden = d.gru(5)(d.sequence(3))
    grid = pipe(hidden, d.dense(6), d.reshape((2, 3)))
    blueprint = d.outputs(**{name: d.dense(4)(hidden) for name in functions}, ids=grid, bands=grid)
    model, x = random_model(blueprint, random), random_inputs(blueprint, random)
    y = {name: [normal(random, len(row), 2) for row in x["x"]] for name in [*functions, "bands"]}
    y["ids"] = [random.integers(3, size=(len(row), 2)).astype(np.float32) for row in x["x"]]
    for rows in y.values():
        rows[1][2, 1] = rows[5][0, 0] = np.nan
    options = {"loss_weights": {"worst": 0.5}, "optimizer": d.sgd(0.1), "shuffle": False}
    named = {"ids": "cross_entropy", "bands": d.quantile([0.25, 0.5, 0.75])}
    expected = d.fit(model, x, y, loss=functions | named, epochs=3, **options)

    loss = java("Loss")
    losses = {"ids": loss.crossEntropy(), "bands": loss.quantile(0.25, 0.5, 0.75)}
    for name, function in functions.items():
        traced = d.trace_loss(function, model, target_shape=2, output=name)
        losses[name] = loss.of(load(traced)).weight(0.5 if name == "worst" else 1)
    losses = jpype.JClass("java.util.HashMap")(losses)
    training = opened.train(load(model), losses, java("Optimizer").sgd(0.1, 0), 0)
    seen = [training.step(batches(x), batches(y)) for _ in range(3)]
    assert seen == pytest.approx([record["loss"] for record in expected.history], rel=1e-5)
    training.model().save(path)
    for name, values in d.load(str(path)).params.items():
        assert_close(values, expected.params[name], what=name)

    y["ids"][3][0, 1] = 3
    with pytest.raises(java("ShapeException"), match=r"ids from 0 to 2, got 3\.0 at row 3, step 0"):
        training.step(batches(x), batches(y))


def test_a_gradient_counts_the_sequences_of_a_pooled_loss(java, load, opened, batches, random):
    model = d.init(pipe(d.sequence(1), d.dense(1)))
    traced = d.trace_loss(lambda said, true: d.pool("mean")(abs(said - true)), model)
    x = batches({"x": [normal(random, length, 1) for length in (25, 0, 41)]})
    gradient = opened.compile(load(model)).grad(x, x["x"], java("Loss").of(load(traced)), 0)
    assert gradient.targets() == 2


def test_a_model_that_is_no_loss_or_another_models_is_refused(java, load, opened):
    model, loss = d.init(pipe(d.sequence(3), d.dense(2))), java("Loss")
    with pytest.raises(java("ShapeException"), match="inputs 'prediction' and 'target'"):
        loss.of(load(model))
    other = loss.of(load(d.trace_loss(np.subtract, d.sequence(5))))
    with pytest.raises(java("ShapeException"), match=r"\[batch, time, 5\].*\[batch, time, 2\]"):
        opened.train(load(model), other, java("Optimizer").sgd(0.1, 0))


def test_a_score_that_is_nan_has_no_label(java, load, opened, batches):
    net = pipe(d.vector(1), d.affine(1e30, 0), d.dense(2), d.layer_norm(), d.labels(["a", "b"]))
    with pytest.raises(java("ShapeException"), match="NaN at row 1"):
        opened.compile(load(d.init(net))).classify(batches({"x": [[0.0], [1e30]]}))
