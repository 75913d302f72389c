"""Times an LSTM written with scan beside the fused one, on the forecast shape, in one run."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from toolz import pipe

import dflow as d

STEPS, BATCH, INPUTS, HIDDEN = 96, 32, 7, 64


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


def medians(calls: list[Callable[[], object]]) -> list[float]:
    """Milliseconds for each call, over interleaved rounds. The first third warm up."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(150):
        for call, record in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            record.append(1000 * (time.perf_counter() - start))
    return [statistics.median(record[50:]) for record in times]


def main() -> None:
    own = d.scan(step, state={"h": HIDDEN, "c": HIDDEN})
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((BATCH, STEPS, width), np.float32) for width in (INPUTS, HIDDEN))
    print("| work | scan, ms | fused, ms | scan over fused |\n|---|---|---|---|")
    with d.scope() as scope:
        stacks = (d.chain(own, own), d.lstm(HIDDEN, layers=2))
        networks = [scope.compile(d.init(stack(d.sequence(INPUTS)))) for stack in stacks]
        for work, (scanned, fused) in {
            "inference": medians([partial(network, x) for network in networks]),
            "gradient": medians([partial(network.grad, x, y, loss="mse") for network in networks]),
        }.items():
            print(f"| {work} | {scanned:.1f} | {fused:.1f} | {scanned / fused:.2f} |")


if __name__ == "__main__":
    main()
