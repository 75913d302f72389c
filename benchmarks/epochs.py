"""The training problem of a workload, and dflow's side of it. It needs no peer."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import timing
from workloads import Sequences, Workload

import dflow as d

CLASSES = 10
RATE = 1e-3

# Each call trains on every batch once. It returns the mean loss, and when each step began.
Epoch = Callable[[], tuple[float, list[float]]]


class Clock(d.Schedule):
    """A constant rate that notes the time, since training asks for it once in each step."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self, updates: int) -> float:
        self.times.append(time.perf_counter())
        return RATE


def problem(work: Workload, cell: str) -> tuple[d.Model, Sequences, Sequences]:
    """A model with a head, and sequences with a class at each step."""
    x, random = work.sequences(), np.random.default_rng(0)
    y = [random.integers(CLASSES, size=len(row)) for row in x]
    return work.model(cell, d.dense(CLASSES, name="head")), x, y


@contextlib.contextmanager
def dflow_epochs(work: Workload, cell: str, **scope: Any) -> Iterator[Epoch]:
    """The public loop. A step's time includes gathering its batch from NumPy arrays."""
    clock = Clock()
    options: Any = {"batch_size": work.batch, "shuffle": False, "progress": False, **scope}
    run = d.epochs(*problem(work, cell), loss="cross_entropy", optimizer=d.adam(clock), **options)
    with contextlib.closing(run):
        yield lambda: (next(run).history[-1]["loss"], clock.times[-work.batches :])


def turn(epoch: Epoch) -> timing.Turn:
    return lambda number: np.diff(epoch()[1]).tolist()
