"""Times an LSTM written with scan beside the built-in ones, on the forecast workload."""

from collections.abc import Mapping
from functools import partial

import inference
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
    gates = d.add(d.dense(4 * HIDDEN, name="ih")(x), d.dense(4 * HIDDEN, name="hh")(state["h"]))
    i, f, g, o = (
        pipe(gates, d.columns(at * HIDDEN, (at + 1) * HIDDEN), d.activation(kind))
        for at, kind in enumerate(["sigmoid", "sigmoid", "tanh", "sigmoid"])
    )
    c = d.add(d.multiply(f, state["c"]), d.multiply(i, g))
    h = d.multiply(o, d.activation("tanh")(c))
    return h, {"h": h, "c": c}


def with_scan(built_in: d.Model) -> d.Model:
    """The same network and weights."""
    scans = (
        d.scan(step, state={"h": HIDDEN, "c": HIDDEN}, name=f"l{layer}")
        for layer in range(WORK.layers)
    )
    params = {}
    for name, array in built_in.params.items():
        kind, side, layer = name.removeprefix("stack.").split("_")
        params[f"{layer}.{side}.{kind}"] = array
    return d.Model(pipe(d.sequence(WORK.inputs), *scans), params)


def report(rounds: int) -> None:
    models = {"lstm": WORK.model("lstm")}
    models["scan"] = with_scan(models["lstm"])
    timing.heading("Own cells", "work", "scan", "built in", "by", "ratio")
    times = inference.measure(WORK, "lstm", rounds, models["scan"])
    peer = min(inference.PEERS, key=lambda name: timing.ratio(times[name], times["dflow"]))
    _row("inference", times["dflow"], times[peer], peer)
    x = np.stack(WORK.sequences()[: WORK.batch])
    y = np.zeros((WORK.batch, WORK.steps, HIDDEN), np.float32)
    with d.scope() as scope:
        turns = {
            (name, timing.CORES): timing.repeating(
                partial(scope.compile(model).grad, x, y, loss="mse"), WORK.batches
            )
            for name, model in models.items()
        }
        times = timing.compete(turns, rounds)
    _row("gradient", times["scan"], times["lstm"], "dflow")


def _row(work: str, own: list[float], built_in: list[float], by: str) -> None:
    timing.row(work, timing.spread(own), timing.spread(built_in), by, timing.ratio(built_in, own))
