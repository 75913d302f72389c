"""Calls of the first release's public names. fixtures/released holds what that release made of
them, so none may change."""

import hashlib
import itertools
import json
from functools import partial

import numpy as np
from toolz import pipe

import dflow as d

ACTIVATIONS = "relu leaky_relu elu gelu silu tanh sigmoid hard_sigmoid softplus softmax log_softmax"
DIRECTIONS = "forward", "backward", "both", "sum"
WORDS = ["the", "Café", "NATO", "Catch-22", "😀"]
TABLE = np.array([[1, 100, 0.1], [3, 300, 0.7], [8, -50, 0.4]])

X, V = d.sequence(3), d.vector(4, name="site")


def step(x, state):
    h = pipe(d.concat(x, state["h"]), d.dropout(0.2), d.dense(4, activation="tanh", name="mix"))
    total = d.add(state["total"], d.columns(0, 1)(h))
    return d.multiply(h, total), {"h": h, "total": total}


def tied_step(x, state):
    tied = d.shared(d.dense(3))
    h = d.layer_norm()(d.subtract(tied(x), tied(state["h"])))
    return h, {"h": h}


def cells():
    makers = {
        "lstm": d.lstm,
        "projected": partial(d.lstm, projection=2),
        "peephole": partial(d.lstm, peephole=True),
        "gru": d.gru,
        "gru before": partial(d.gru, reset="before"),
        "rnn": d.rnn,
        "sigmoid rnn": partial(d.rnn, activation="sigmoid"),
        "leaky rnn": partial(d.rnn, activation="relu", alpha=0.1),
    }
    for (name, cell), direction in zip(makers.items(), itertools.cycle(DIRECTIONS)):
        yield name, cell(4)(X)
        yield f"{name} stack", cell(5, layers=2, dropout=0.3, direction=direction, name="top")(X)
    yield "idle dropout", d.gru(4, dropout=0.5)(X)
    encoder = d.lstm(4)(d.sequence(2, name="past"))
    yield "decoder", d.lstm(4, initial=d.final_state(encoder))(X)


def scans():
    own = partial(d.scan, step, state={"total": 1, "h": 4})
    outer = d.dense(3)(V)
    for direction in DIRECTIONS:
        yield f"scan {direction}", own(direction=direction)(X)
    yield "scan from a gru", own(initial=d.final_state(d.gru(4)(X)), name="own")(X)
    yield "scan of outer values", d.scan(lambda x, s: (d.add(x, outer), s), state={"h": 2})(X)
    yield "sharing in a scan", d.scan(tied_step, state={"h": 3})(X)
    yield "shared scan", pipe(X, *[d.shared(d.scan(tied_step, state={"h": 3}))] * 2)
    yield "tapped scan", d.tap(own()(X), "scan.mix")


def layers():
    for kind in ACTIVATIONS.split():
        yield kind, pipe(X, d.activation(kind), d.dense(2, activation=kind))
    yield "alphas", pipe(X, d.activation("leaky_relu", alpha=0.3), d.activation("elu", alpha=2))
    yield "softmax of one", pipe(V, d.dense(1, activation="softmax"), d.activation("softmax"))
    for padding in "causal", "same", "valid":
        options = {"stride": 2, "dilation": 3, "activation": "relu"}
        yield padding, pipe(X, d.conv1d(4, 3, padding=padding), d.conv1d(2, 2, **options))
    for kind in "mean", "max", "sum", "first", "last":
        yield f"pool {kind}", d.pool(kind)(X)
    yield "vector", V
    yield "norms", pipe(V, d.layer_norm(), d.dense(5), d.layer_norm(epsilon=0.1), d.dropout(0.25))
    yield "affine", pipe(X, d.affine(0.1, [1, -2, 1e-8]), d.affine([3, 1e30, -0.0], 0))
    yield "time", pipe(X, d.reverse(), d.abbreviate(), d.repeat(4), d.columns(1, 3))
    yield "one step", pipe(V, d.repeat(1), d.dropout(0), d.columns(0, 1), d.labels(["only"]))
    yield "unflatten", d.unflatten(4, name="horizon")(V)
    yield "labels", pipe(V, d.dense(5), d.labels(WORDS))
    yield "scaling", pipe(X, d.standardize(TABLE), d.dense(6), d.unstandardize(TABLE, levels=2))
    for on in "last", "first", "mean":
        head = d.gru(2), d.abbreviate(), d.dense(8), d.unflatten(2)
        yield f"centered on {on}", d.centered(*head, on=on, columns=[2, 0], levels=2)(X)
    yield "centered", d.centered(d.dense(3), name="level")(X)


def ids():
    for source, vocabulary in itertools.product((d.tokens, d.category), (7, WORDS)):
        name = f"{source.__name__} of {type(vocabulary).__name__}"
        yield name, d.embedding(3, word_dropout=0.1 * (vocabulary is WORDS))(source(vocabulary))
    words = d.tokens(d.vocabulary([WORDS, WORDS[:2]]), name="wörds")
    features = [d.word_feature(kind, WORDS) for kind in ("lower", "prefix", "case", "shape")]
    features.append(d.word_feature("suffix", WORDS, size=2, name="ending"))
    yield "word features", d.concat(*(pipe(words, each, d.embedding(2)) for each in features))


def joins():
    gate, tied = d.dense(1)(V), d.shared(d.chain(d.gru(3), d.layer_norm(), name="norm"))
    yield "concat", d.concat(X, V, X, name="all")
    yield "arithmetic", d.multiply(d.add(X, gate, X), d.subtract(gate, X), d.add(X))
    yield "residual", pipe(X, d.residual(d.dense(3)), d.residual(d.gru(3), name="skip"))
    yield "shared", pipe(X, tied, d.reverse(), tied)
    yield "names", pipe(V, d.dense(2), d.dense(2, name="dense"), d.chain(d.dense(2), name="a.b"))
    yield "outputs", d.outputs(tags=d.dense(2)(X), level=gate, again=gate)
    yield "gru_cell", d.ops.gru_cell(d.vector(3), V, name="cell").h
    model = d.init(pipe(X, tied, d.dense(4), d.abbreviate(), d.dense(2)))
    yield "tap", d.tap(model, "gru", "dense").blueprint
    yield "cut", d.cut(model, "dense").blueprint
    yield "extend", d.extend(model, tied, d.dense(1), after="norm").blueprint


def blueprints():
    """Every layer, with at least two values for each of its options."""
    return dict(itertools.chain(cells(), scans(), layers(), ids(), joins()))


def hash_of(model):
    """Of the blueprint's JSON and the parameters, in their order."""
    digest = hashlib.sha256(model.blueprint.to_json().encode())
    for name, values in model.params.items():
        digest.update(name.encode() + values.tobytes())
    return digest.hexdigest()


def stored_forms(scope, blueprint, path):
    """What users' files and states are tied to."""
    model, text = d.init(blueprint, seed=7), blueprint.to_json()
    d.save(model, path)
    content = path.read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    nothing = {node["name"]: [] for node in json.loads(text)["nodes"] if not node["inputs"]}
    return {
        "json": text,
        "weights": hash_of(model),
        "version": header["dflow.version"],
        "file digest": header["dflow.digest"],
        "state digest": scope.compile(model).run(nothing)[1].digest,
    }


SERIES = np.sin(np.arange(60.0)).reshape(30, 2)
FORECASTER = pipe(d.sequence(2), d.gru(3), d.abbreviate(), d.dense(4), d.unflatten(2))


def training():
    """The options of a run."""
    return {
        "loss": "huber",
        "optimizer": d.adamw(d.warmup(d.cosine_decay(0.05, 20), 3), clip_norm=1),
        "validation": d.windows(SERIES[20:], 4, 2),
        "batch_size": 4,
        "seed": 3,
    }


def values(scope):
    """One of each kind of value that can be pickled."""
    model, windows = d.init(FORECASTER, seed=1), d.windows(SERIES[:20], 4, 2)
    *_, checkpoint = d.epochs(model, windows, epochs=2, **training())
    state = scope.compile(d.cut(model, "gru")).run(SERIES[None, :5])[1]
    return {
        "blueprint": blueprints()["scan from a gru"],
        "model": model,
        "params": model.params,
        "checkpoint": checkpoint,
        "state": state,
        "plain state": d.State({"gru.h": np.ones((1, 2, 3))}),
        "adamw": training()["optimizer"],
        "sgd": d.sgd(d.step_decay(0.1, 5), momentum=0.9),
        "schedule": d.linear_decay(1, 4, floor=0.2),
        "loss": d.quantile([0.1, 0.9]),
        "windows": windows,
        "fold": next(d.backtest(windows, [12])),
        "confusion": d.confusion_matrix(["a", "b", "b"], ["a", "a", "b"]),
        "gru weights": d.ops.GRUWeights(1, 2, 3, 4),
        "descriptor": d.dnnl.memory_descriptor((4, 3, 6), "tnc"),
        "error": d.ShapeError("A message."),
        "layers": every_layer(),
    }


def every_layer():
    """Layers to apply to `tokens(WORDS)`, one after another."""
    encoder, tied = d.gru(4)(d.sequence(2, name="past")), d.shared(d.layer_norm(epsilon=0.1))
    tied(d.vector(4))
    return [
        *(d.word_feature("suffix", WORDS, size=2), d.embedding(3, word_dropout=0.1)),
        *(d.standardize(TABLE), d.conv1d(4, 2, activation="elu"), d.dropout(0.2), d.reverse()),
        *(d.gru(4, initial=d.final_state(encoder)), d.rnn(4, dropout=0.5), tied, tied),
        d.scan(step, state={"h": 4, "total": 1}, direction="sum", name="own"),
        d.centered(d.lstm(4, peephole=True), d.residual(d.activation("leaky_relu", alpha=0.3))),
        d.chain(d.abbreviate(), d.repeat(2), d.pool("max"), d.unflatten(2), name="horizon"),
        *(d.affine([1, 2], 0.5), d.dense(3, name="head"), d.columns(0, 2), d.labels(["a", "b"])),
    ]
