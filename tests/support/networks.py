"""Cells and small networks that between them use every layer and join."""

from functools import partial

from toolz import pipe

import dflow as d

CELLS = {
    "lstm": d.lstm,
    "projected": partial(d.lstm, projection=2),
    "square projection": partial(d.lstm, projection=4),
    "wide projection": partial(d.lstm, projection=6),
    "peephole": partial(d.lstm, peephole=True),
    "projected peephole": partial(d.lstm, projection=2, peephole=True),
    "gru after": d.gru,
    "gru before": partial(d.gru, reset="before"),
    "tanh": d.rnn,
    "relu": partial(d.rnn, activation="relu"),
    "leaky": partial(d.rnn, activation="relu", alpha=0.2),
    "sigmoid": partial(d.rnn, activation="sigmoid"),
}


def networks():
    x, site = d.sequence(3), d.vector(2, name="site")
    both = d.gru(3, direction="both")(x)
    encoder = d.lstm(4, layers=2, projection=3)(x)
    tied = d.shared(d.chain(d.gru(3), d.layer_norm()))
    gate = d.dense(1, activation="sigmoid")
    kept = d.chain(d.dropout(0.5), d.activation("tanh"), d.affine(2, 1), d.columns(1, 5))
    return {
        **{f"pool {kind}": d.pool(kind)(both) for kind in ("mean", "max", "sum", "first", "last")},
        "abbreviate": d.abbreviate()(both),
        "abbreviate backward": pipe(x, d.rnn(3, direction="backward"), d.abbreviate()),
        "abbreviate sum": pipe(x, d.rnn(3, direction="sum"), d.abbreviate()),
        "direction kept": d.abbreviate()(d.concat(kept(both), x, both, site)),
        "direction lost": d.abbreviate()(d.concat(d.layer_norm()(both), d.add(both, both))),
        "reverse": pipe(x, d.reverse(), d.rnn(2), d.reverse()),
        "repeat": pipe(x, d.pool("mean"), d.repeat(4), d.gru(2)),
        "vectors alone": pipe(site, d.dense(4), d.layer_norm(epsilon=0.1), d.columns(1, 3)),
        "alphas": pipe(x, d.activation("leaky_relu", alpha=0.3), d.activation("elu", alpha=2)),
        "affine": d.affine([1, -2, 0.3], [0.5])(x),
        "the input itself": x,
        "tokens": pipe(d.tokens(7), d.embedding(3), d.gru(2)),
        "strings": pipe(d.tokens(["a", "b", "ç"]), d.embedding(3), d.pool("sum")),
        "category": d.concat(x, d.embedding(2)(d.category(["north", "south"], name="side"))),
        "add": d.add(d.dense(3)(site), x, gate(x), x),
        "subtract": d.subtract(gate(x), d.subtract(x, d.pool("last")(x))),
        "multiply": d.multiply(gate(site), x, x, gate(x)),
        "two sequences": d.concat(x, d.sequence(2, name="z")),
        "residual": pipe(x, d.residual(d.layer_norm(), d.gru(3)), d.residual(d.dense(3))),
        "shared": pipe(x, tied, d.reverse(), tied),
        "outputs": d.outputs(steps=both, again=both, whole=pipe(both, d.abbreviate(), d.dense(2))),
        "labels": pipe(x, d.dense(2), d.labels(["no", "yes"])),
        "decoder": pipe(
            d.repeat(3)(d.concat(site, d.pool("mean")(x))),
            d.lstm(4, layers=2, projection=3, initial=d.final_state(encoder)),
        ),
    }


def nested_networks():
    """Every kind of node that holds a graph, attends or tags."""
    words = d.tokens(["ab", "c"])
    spelled = pipe(words, d.characters(["abc"], size=3), d.within(d.embedding(2), d.pool("max")))
    near = d.attention(spelled, spelled, spelled, causal=True, window=2)
    memory = pipe(d.sequence((3, 2), name="grid"), d.within(d.gru(2), d.abbreviate()))

    def step(x, state):
        h = d.attention(d.dense(2)(x + state["h"]), memory, memory, heads=2)
        return h, {"h": h}

    decoder = d.scan(step, state={"h": 2}, initial=d.pool("mean")(memory))
    return pipe(near, decoder, d.dense(3), d.labels(["O", "B-X", "I-X"]), d.crf(constraints="bio"))
