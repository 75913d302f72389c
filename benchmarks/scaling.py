"""Shows how time and native memory grow with ten times the steps, or ten times the batch."""

import contextlib
import dataclasses
import functools
import itertools
from typing import Any

import numpy as np
import timing
from workloads import CELLS, WORKLOADS, Workload

import dflow as d

BASE = dataclasses.replace(WORKLOADS["forecast"], batches=1)
SIZES = {
    "base": BASE,
    "steps": dataclasses.replace(BASE, steps=10 * BASE.steps),
    "batch": dataclasses.replace(BASE, batch=10 * BASE.batch),
}


def _call(work: Workload, network: d.Network, gradient: bool) -> Any:
    x = np.stack(work.sequences())
    y = np.zeros((work.batch, work.steps, 1), np.float32)
    return functools.partial(network.grad, x, y, loss="mse") if gradient else lambda: network(x)


def report(rounds: int) -> None:
    columns = (
        f"10 times the {size}: {what}" for size in ("steps", "batch") for what in ("time", "memory")
    )
    timing.heading("Scaling", "work", "cell", *columns)
    for gradient, cell in itertools.product((False, True), CELLS):
        turns, memory = {}, {}
        with contextlib.ExitStack() as scopes:
            for size, work in SIZES.items():
                before = d.memory()
                network = scopes.enter_context(d.scope()).compile(work.model(cell, d.dense(1)))
                call = _call(work, network, gradient)
                call()
                memory[size] = d.memory() - before
                turns[size, timing.CORES] = timing.repeating(call, 20 if work is BASE else 2)
            times = timing.compete(turns, rounds)
        growth = (
            (timing.ratio(times[size], times["base"]), memory[size] / memory["base"])
            for size in ("steps", "batch")
        )
        timing.row("gradient" if gradient else "inference", cell, *itertools.chain(*growth))
