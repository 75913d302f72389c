"""Times whole training steps (forward, loss, backward, Adam) beside PyTorch."""

import contextlib
import itertools
import time
from typing import Any

import numpy as np
import peak
import peers
import timing
import torch
from epochs import CLASSES, RATE, Epoch, dflow_epochs, problem, turn
from toolz import partition
from workloads import CELLS, Workload


def _torch_batch(work: Workload, rows: Any) -> tuple[Any, Any]:
    """Time-major or packed tensors, made before the clock starts."""
    x, y = ([torch.from_numpy(each) for each in side] for side in zip(*rows, strict=True))
    if work.ragged:
        pack = torch.nn.utils.rnn.pack_sequence
        return pack(x, enforce_sorted=False), pack(y, enforce_sorted=False).data
    return torch.stack(x, dim=1), torch.stack(y, dim=1).flatten()


def torch_epochs(work: Workload, cell: str, threads: int) -> Epoch:
    model, x, y = problem(work, cell)
    head = torch.nn.Linear(work.hidden * work.directions, CLASSES)
    module = peers.with_weights(model, stack=peers.torch_stack(work, cell), head=head)
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    batches = [_torch_batch(work, rows) for rows in partition(work.batch, zip(x, y, strict=True))]

    def epoch() -> tuple[float, list[float]]:
        torch.set_num_threads(threads)
        total, times = 0.0, []
        for inputs, targets in batches:
            times.append(time.perf_counter())
            optimizer.zero_grad()
            outputs = module.stack(inputs)[0]
            steps = outputs.data if work.ragged else outputs.flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(head(steps), targets)
            loss.backward()
            optimizer.step()
            total += loss.item() * len(targets)
        return total / sum(len(targets) for _, targets in batches), times

    return epoch


def measure(work: Workload, cell: str, rounds: int) -> dict[str, list[float]]:
    with contextlib.ExitStack() as scopes:
        runs = {}
        for threads in timing.THREAD_COUNTS:
            runs["dflow", threads] = scopes.enter_context(dflow_epochs(work, cell, threads=threads))
            runs["PyTorch", threads] = torch_epochs(work, cell, threads)
        losses = [epoch()[0] for epoch in runs.values()]
        np.testing.assert_allclose(losses, losses[0], rtol=1e-4)
        return timing.compete({key: turn(epoch) for key, epoch in runs.items()}, rounds)


def report(workloads: list[Workload], rounds: int) -> None:
    timing.heading("Training steps", "workload", "cell", "dflow", "PyTorch", "ratio", "of peak")
    ratios = []
    for work, cell in itertools.product(workloads, CELLS):
        if work.batch > 1:
            times = measure(work, cell, rounds)
            ratios.append(timing.ratio(times["PyTorch"], times["dflow"]))
            share = peak.share(work.operations(problem(work, cell)[0], True), times["dflow"])
            timing.row(work.name, cell, *map(timing.spread, times.values()), ratios[-1], share)
    timing.footing(ratios)
