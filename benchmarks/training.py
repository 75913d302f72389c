"""Times whole training steps (forward, loss, backward, Adam) beside PyTorch, in one run."""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from toolz import pipe

import dflow as d

CLASSES = 10
RATE = 1e-3


@dataclass(frozen=True)
class Workload:
    name: str
    layers: int
    steps: int
    batch: int
    inputs: int
    hidden: int
    batches: int
    ragged: bool = False


WORKLOADS = [
    Workload("forecast", 2, 96, 32, 7, 64, batches=20),
    Workload("text", 2, 100, 64, 128, 256, batches=3),
    Workload("lm", 2, 35, 20, 650, 650, batches=4),
    Workload("ragged", 2, 60, 32, 100, 128, batches=20, ragged=True),
]

Sequences = list[Any]
# Each call trains on every batch once. It returns the mean loss, and when each step began.
Epoch = Callable[[], tuple[float, list[float]]]


class Clock(d.Schedule):
    """A constant rate that notes the time, since training asks for it once in each step."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self, updates: int) -> float:
        self.times.append(time.perf_counter())
        return RATE


def make_data(work: Workload) -> tuple[Sequences, Sequences]:
    """Sequences with a class at each step. Ragged lengths have a mean of about 17."""
    random = np.random.default_rng(0)
    lengths = np.full(work.batch * work.batches, work.steps)
    if work.ragged:
        lengths = np.clip(random.gamma(2.0, 8.5, len(lengths)).round(), 1, work.steps).astype(int)
    x = [random.standard_normal((length, work.inputs), np.float32) for length in lengths]
    return x, [random.integers(CLASSES, size=length) for length in lengths]


def make_model(work: Workload, cell: str) -> d.Model:
    direction = "both" if work.ragged else "forward"
    stack = getattr(d, cell)(work.hidden, layers=work.layers, direction=direction, name="stack")
    return d.init(pipe(d.sequence(work.inputs), stack, d.dense(CLASSES, name="head")))


def dflow_epoch(work: Workload, model: d.Model, x: Sequences, y: Sequences, threads: int) -> Epoch:
    """The public loop. A step's time includes gathering its batch from NumPy arrays."""
    clock = Clock()
    run = d.epochs(
        model,
        x,
        y,
        loss="cross_entropy",
        optimizer=d.adam(clock),
        batch_size=work.batch,
        shuffle=False,
        progress=False,
        threads=threads,
    )
    return lambda: (next(run).history[-1]["loss"], clock.times[-work.batches :])


def torch_batches(work: Workload, x: Sequences, y: Sequences) -> Iterator[tuple[Any, Any]]:
    """Time-major or packed tensors, made before the clock starts."""
    for start in range(0, len(x), work.batch):
        inputs, targets = (
            [torch.from_numpy(row) for row in rows[start : start + work.batch]] for rows in (x, y)
        )
        if work.ragged:
            pack = torch.nn.utils.rnn.pack_sequence
            yield pack(inputs, enforce_sorted=False), pack(targets, enforce_sorted=False).data
        else:
            yield torch.stack(inputs, dim=1), torch.stack(targets, dim=1).flatten()


def torch_epoch(work: Workload, model: d.Model, x: Sequences, y: Sequences, threads: int) -> Epoch:
    gates = len(model.params["stack.bias_ih_l0"]) // work.hidden
    stack = (torch.nn.LSTM if gates == 4 else torch.nn.GRU)(
        work.inputs, work.hidden, work.layers, bidirectional=work.ragged
    )
    head = torch.nn.Linear(work.hidden * (1 + work.ragged), CLASSES)
    module = torch.nn.ModuleDict({"stack": stack, "head": head})
    module.load_state_dict({name: torch.tensor(array) for name, array in model.params.items()})
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    batches = list(torch_batches(work, x, y))

    def epoch() -> tuple[float, list[float]]:
        torch.set_num_threads(threads)
        total, times = 0.0, []
        for inputs, targets in batches:
            times.append(time.perf_counter())
            optimizer.zero_grad()
            outputs = stack(inputs)[0]
            steps = outputs.data if work.ragged else outputs.flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(head(steps), targets)
            loss.backward()
            optimizer.step()
            total += loss.item() * len(targets)
        return total / sum(len(targets) for _, targets in batches), times

    return epoch


def measure(work: Workload, cell: str, rounds: int) -> list[list[float]]:
    """Milliseconds for each step of dflow and of PyTorch, each at its better thread count."""
    x, y = make_data(work)
    model = make_model(work, cell)
    counts = sorted({1, os.cpu_count() or 1})
    runs = {
        (make, threads): make(work, model, x, y, threads)
        for make, threads in itertools.product((dflow_epoch, torch_epoch), counts)
    }
    for _ in range(2):  # Warms up, and shows that all are doing the same work.
        losses = [epoch()[0] for epoch in runs.values()]
        np.testing.assert_allclose(losses, losses[0], rtol=1e-4)
    times: dict[Any, list[float]] = {key: [] for key in runs}
    for _, (key, epoch) in itertools.product(range(rounds), runs.items()):
        times[key].extend(1000 * np.diff(epoch()[1]))
    return [
        min((times[make, threads] for threads in counts), key=statistics.median)
        for make in (dflow_epoch, torch_epoch)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[work.name for work in WORKLOADS])
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}\n")
    print("| workload | cell | dflow, ms | PyTorch, ms | ratio |\n|---|---|---|---|---|")
    for work, cell in itertools.product(WORKLOADS, ("lstm", "gru")):
        if options.only in (None, work.name):
            ours, theirs = measure(work, cell, options.rounds)
            cells = [
                "{1:.1f} ({0:.1f} to {2:.1f})".format(*statistics.quantiles(times))
                for times in (ours, theirs)
            ]
            ratio = statistics.median(theirs) / statistics.median(ours)
            print(f"| {work.name} | {cell} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
