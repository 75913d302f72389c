"""Times inference beside PyTorch, ONNX Runtime and OpenVINO, with NumPy arrays in and out."""

import contextlib
import functools
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import peak
import peers
import timing
import torch
from toolz import partition
from workloads import CELLS, Workload

import dflow as d

PEERS = {"PyTorch": peers.pytorch, "ONNX Runtime": peers.onnx_runtime, "OpenVINO": peers.open_vino}


def _dflow(work: Workload, network: d.Network) -> peers.Peer:
    if work.steps == 1:
        return lambda x, lengths, state: network.step(x, state)
    return lambda x, lengths, state: (network(x, lengths), None)


@functools.cache
def batches(work: Workload, seed: int, batch_first: bool) -> list[tuple[Any, Any]]:
    """Padded arrays, and lengths if they are ragged."""
    result = []
    for rows in partition(work.batch, work.sequences(seed)):
        x = torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, rows)), batch_first).numpy()
        lengths = np.array(list(map(len, rows)), np.int32) if work.ragged else None
        result.append((x[0] if batch_first and work.steps == 1 else x, lengths))
    return result


def _calls(
    work: Workload, name: str, threads: int, run: peers.Peer, seed: int
) -> Iterator[tuple[Any, float]]:
    """Each batch's output and seconds. Ragged batches are new in every round."""
    torch.set_num_threads(threads)
    state = None
    with torch.inference_mode():
        for x, lengths in batches(work, seed * work.ragged, name == "dflow"):
            start = time.perf_counter()
            y, state = run(x, lengths, state if work.steps == 1 else None)
            yield y, time.perf_counter() - start


def _turn(work: Workload, name: str, threads: int, run: peers.Peer) -> timing.Turn:
    """The first call of a turn wakes threads and fills caches, and is not counted."""
    return lambda number: [each for _, each in _calls(work, name, threads, run, number + 1)][1:]


def measure(
    work: Workload, cell: str, rounds: int, own: d.Model | None = None
) -> dict[str, list[float]]:
    """`own` is what dflow runs in place of the built-in stack."""
    model = work.model(cell)
    with contextlib.ExitStack() as scopes:
        runs = {}
        for threads in timing.THREAD_COUNTS:
            network = scopes.enter_context(d.scope(threads=threads)).compile(own or model)
            runs["dflow", threads] = _dflow(work, network)
            runs |= {(name, threads): PEERS[name](work, cell, model, threads) for name in PEERS}
        expected = None
        for (name, threads), run in runs.items():
            outputs = [y for y, _ in _calls(work, name, threads, run, 0)]
            if name == "dflow":
                outputs = [y[None] if y.ndim == 2 else y.swapaxes(0, 1) for y in outputs]
            expected = np.concatenate(outputs) if expected is None else expected
            np.testing.assert_allclose(np.concatenate(outputs), expected, atol=1e-5, err_msg=name)
        turns = {key: _turn(work, *key, run) for key, run in runs.items()}
        # The JVM compiles a method fully after some ten thousand calls, and a step makes one.
        return timing.compete(turns, rounds, warm_ups=3 if work.steps == 1 else 1)


def report(workloads: list[Workload], rounds: int, title: str = "Inference") -> None:
    timing.heading(title, "workload", "cell", "dflow", *PEERS, "ratio", "of peak")
    ratios = []
    for work, cell in itertools.product(workloads, CELLS):
        times = measure(work, cell, rounds)
        ratios.append(min(timing.ratio(times[name], times["dflow"]) for name in PEERS))
        share = peak.share(work.operations(work.model(cell), training=False), times["dflow"])
        timing.row(work.name, cell, *map(timing.spread, times.values()), ratios[-1], share)
    timing.footing(ratios)
