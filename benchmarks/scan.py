"""Times an LSTM written with scan beside the built-in one, on the forecast shape."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import timing
from toolz import pipe
from workloads import WORKLOADS

import dflow as d

WORK = WORKLOADS["forecast"]
HIDDEN = WORK.hidden


def step(
    x: d.Blueprint, state: Mapping[str, d.Blueprint]
) -> tuple[d.Blueprint, dict[str, d.Blueprint]]:
    gates = d.add(d.dense(4 * HIDDEN)(x), d.dense(4 * HIDDEN)(state["h"]))
    i, f, g, o = (
        pipe(gates, d.columns(at * HIDDEN, (at + 1) * HIDDEN), d.activation(kind))
        for at, kind in enumerate(["sigmoid", "sigmoid", "tanh", "sigmoid"])
    )
    c = d.add(d.multiply(f, state["c"]), d.multiply(i, g))
    h = d.multiply(o, d.activation("tanh")(c))
    return h, {"h": h, "c": c}


def report(rounds: int) -> None:
    own = d.scan(step, state={"h": HIDDEN, "c": HIDDEN})
    stacks = {"scan": d.chain(own, own), "lstm": d.lstm(HIDDEN, layers=2)}
    x = np.stack(WORK.sequences()[: WORK.batch])
    y = np.zeros((WORK.batch, WORK.steps, HIDDEN), np.float32)
    timing.heading("Own cells", "work", *stacks, "scan over lstm")
    with d.scope() as scope:
        networks = [
            scope.compile(d.init(each(d.sequence(WORK.inputs)))) for each in stacks.values()
        ]
        for work, calls in {
            "inference": [partial(network, x) for network in networks],
            "gradient": [partial(network.grad, x, y, loss="mse") for network in networks],
        }.items():
            turns = {
                (name, timing.CORES): timing.repeating(call, WORK.batches)
                for name, call in zip(stacks, calls, strict=True)
            }
            times = timing.compete(turns, rounds).values()
            timing.row(work, *map(timing.spread, times), timing.ratio(*times))
