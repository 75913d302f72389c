"""Times inference and training steps on a GPU beside PyTorch, both in true float32.

Every batch starts in host memory. Inference ends with its output there, and training with its loss.
"""

import argparse
import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import timing
import torch
from epochs import CLASSES, RATE, dflow_epochs, problem, turn
from toolz import partition
from torch.nn.utils import rnn
from workloads import CELLS, WORKLOADS, Workload

import dflow as d
from dflow._running.scope import describe_device

FASTER = {"step": 1.5, "forecast": 1.5, "ragged": 1.5}  # The targets. For the others it is 1.

# Goes through every batch once. It returns its answer, and a time as each batch began.
Lap = Callable[[], tuple[Any, list[float]]]


def torch_module(work: Workload, cell: str, model: d.Model, device: str) -> Any:
    kind = getattr(torch.nn, cell.upper())
    stack = kind(work.inputs, work.hidden, work.layers, batch_first=True, bidirectional=work.ragged)
    module = torch.nn.ModuleDict({"stack": stack})
    if "head.weight" in model.params:
        module["head"] = torch.nn.Linear(work.hidden * work.directions, CLASSES)
    module.load_state_dict({name: torch.tensor(array) for name, array in model.params.items()})
    return module.to(device)


def padded(work: Workload, rows: list[Any]) -> list[tuple[Any, Any]]:
    """Each batch as one array, with its lengths if they are ragged."""
    return [
        (
            rnn.pad_sequence(list(map(torch.from_numpy, batch)), batch_first=True).numpy(),
            np.array(list(map(len, batch))) if work.ragged else None,
        )
        for batch in partition(work.batch, rows)
    ]


def to_torch(x: Any, lengths: Any, device: str) -> Any:
    tensor = torch.from_numpy(x).to(device)
    return tensor if lengths is None else rnn.pack_padded_sequence(tensor, lengths, True, False)


@contextlib.contextmanager
def inference(work: Workload, cell: str, device: str, peer: str) -> Iterator[tuple[Lap, Lap]]:
    model, batches = work.model(cell), padded(work, work.sequences())
    stack = torch_module(work, cell, model, peer).stack.eval()

    def ours(x: Any, lengths: Any, state: Any) -> tuple[Any, Any]:
        return network.step(x[:, 0], state) if work.steps == 1 else (network(x, lengths), None)

    def theirs(x: Any, lengths: Any, state: Any) -> tuple[Any, Any]:
        y, state = stack(to_torch(x, lengths, peer), state if work.steps == 1 else None)
        return (rnn.pad_packed_sequence(y, True)[0] if work.ragged else y).cpu().numpy(), state

    def lap(run: Callable[[Any, Any, Any], tuple[Any, Any]]) -> tuple[Any, list[float]]:
        state, times = None, []
        with torch.inference_mode():
            for x, lengths in batches:
                times.append(time.perf_counter())
                y, state = run(x, lengths, state)
        return y.ravel(), times

    with d.scope(device=device) as scope:
        network = scope.compile(model)
        yield lambda: lap(ours), lambda: lap(theirs)


@contextlib.contextmanager
def training(work: Workload, cell: str, device: str, peer: str) -> Iterator[tuple[Lap, Lap]]:
    model, x, y = problem(work, cell)
    module = torch_module(work, cell, model, peer)
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    # PyTorch's targets are packed before the clock starts.
    targets = [to_torch(*batch, "cpu").data.flatten() for batch in padded(work, y)]
    batches = list(zip(padded(work, x), targets, strict=True))

    def theirs() -> tuple[Any, list[float]]:
        total, times = 0.0, []
        for inputs, classes in batches:
            times.append(time.perf_counter())
            optimizer.zero_grad()
            outputs = module.stack(to_torch(*inputs, peer))[0]
            scores = module.head(outputs.data if work.ragged else outputs.flatten(0, 1))
            loss = torch.nn.functional.cross_entropy(scores, classes.to(peer))
            loss.backward()
            optimizer.step()
            total += loss.item() * len(classes)
        return total / sum(map(len, targets)), times

    with dflow_epochs(work, cell, device=device) as ours:
        yield ours, theirs


def measure(ours: Lap, theirs: Lap, rounds: int) -> dict[str, list[float]]:
    np.testing.assert_allclose(ours()[0], theirs()[0], rtol=1e-4, atol=1e-5)
    return timing.compete({("dflow", 1): turn(ours), ("PyTorch", 1): turn(theirs)}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--peer-device", choices=("cuda", "cpu"), help="if not the same")
    options = parser.parse_args()
    devices = options.device, options.peer_device or options.device
    torch.backends.cudnn.allow_tf32 = False
    with d.scope(device=options.device) as scope:
        print(f"{describe_device(scope)}; PyTorch {torch.__version__}. Times are in milliseconds.")
    for title, contest in (("Inference", inference), ("Training steps", training)):
        timing.heading(title, "workload", "cell", "dflow", "PyTorch", "ratio", "target")
        for name, cell in itertools.product(options.only, CELLS):
            if contest is inference or WORKLOADS[name].batch > 1:
                with contest(WORKLOADS[name], cell, *devices) as laps:
                    times = measure(*laps, options.rounds)
                ratio = timing.ratio(times["PyTorch"], times["dflow"])
                spreads = map(timing.spread, times.values())
                timing.row(name, cell, *spreads, ratio, FASTER.get(name, 1.0))


if __name__ == "__main__":
    main()
