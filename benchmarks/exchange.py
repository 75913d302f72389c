"""Times two real models, imported, beside the framework that each came from, in one run."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timing
import torch
from wheels import unpacked

import dflow as d

FRAMES = 500
ROUNDS = 15
WARM_UP_SECONDS = 5
THREADS = (1, 2)

Call = Callable[[], Any]
# The name of some work, the peer's name, and the calls by which dflow and the peer do it.
Contest = tuple[str, str, Call, Call]


class SpeakerEncoder(torch.nn.Module):  # type: ignore[misc]
    """The network that Resemblyzer's weights belong to."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(40, 256, 3, batch_first=True)
        self.linear = torch.nn.Linear(256, 256)
        saved = d.read_params(weights, key="model_state")
        self.load_state_dict({name: torch.tensor(saved[name]) for name in self.state_dict()})

    def forward(self, frames: Any) -> Any:
        _, (h, _) = self.lstm(frames)
        y = self.linear(h[-1]).relu()
        return y / y.norm(dim=1, keepdim=True)


def fetch_speaker_weights(folder: Path) -> Path:
    """Resemblyzer's (Apache-2.0), out of its wheel. The package is not installed."""
    return unpacked("resemblyzer==0.1.4", folder) / "resemblyzer/pretrained.pt"


def speaker(weights: Path, scope: d.Scope, threads: int) -> Iterator[Contest]:
    module = SpeakerEncoder(weights).eval()
    network = scope.compile(d.from_torch(module, torch.zeros(1, 160, 40)))

    def in_pytorch(x: Any) -> Any:
        torch.set_num_threads(threads)
        with torch.inference_mode():
            return module(torch.from_numpy(x)).numpy()

    for rows in (1, 16):
        x = np.random.default_rng(0).gamma(0.5, 0.1, (rows, 160, 40)).astype(np.float32)
        work = f"speaker encoder, batch of {rows}"
        yield work, "PyTorch", partial(network, x), partial(in_pytorch, x)


def denoiser(path: Path, scope: d.Scope, threads: int) -> Iterator[Contest]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It must be set before the import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads that spin would take a core from the next contender.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session, network = onnxruntime.InferenceSession(path, options), scope.compile(d.from_onnx(path))
    frames = np.random.default_rng(0).gamma(1, 1, (FRAMES, 1, 257)).astype(np.float32)

    def in_dflow() -> Any:
        state = None
        for frame in frames:
            mask, state = network.step(frame, state)
        return mask

    def in_onnx_runtime() -> Any:
        state = np.zeros((1, 2, 128, 2), np.float32)
        for frame in frames:
            mask, state = session.run(None, {"input_2": frame[None], "input_3": state})
        return mask[0]

    def at_once() -> Any:
        return network(frames.swapaxes(0, 1))[:, -1]

    yield f"denoiser, {FRAMES} frames one by one", "ONNX Runtime", in_dflow, in_onnx_runtime
    yield f"denoiser, {FRAMES} frames at once", "ONNX Runtime", at_once, in_onnx_runtime


def medians(calls: list[Call]) -> list[float]:
    """Milliseconds for each call, over interleaved rounds that follow a warm-up."""
    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        for call in calls:
            call()
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, record in zip(calls, times, strict=True):
            time.sleep(0.02)  # Lets the threads of the last call fall asleep.
            record.append(1000 * timing.timed(call))
    return [statistics.median(record) for record in times]


def main() -> None:
    data = os.environ.get("DFLOW_TEST_DATA")
    parser = argparse.ArgumentParser(description=__doc__)
    default = data and f"{data}/models/dtln/model_1.onnx"
    parser.add_argument("--denoiser", type=Path, default=default, help="DTLN's model_1.onnx")
    path = parser.parse_args().denoiser
    columns = "work", "threads", "peer", "dflow, ms", "peer, ms", "ratio", "largest difference"
    timing.heading("Imported models", *columns)
    with ExitStack() as stack:
        weights = fetch_speaker_weights(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        for threads in THREADS:
            scope = stack.enter_context(d.scope(threads=threads))
            contests = [
                *speaker(weights, scope, threads),
                *(denoiser(path, scope, threads) if path else ()),
            ]
            for work, peer, *calls in contests:
                difference = np.abs(calls[0]() - calls[1]()).max()
                ours, theirs = medians(calls)
                figures = f"{ours:.1f}", f"{theirs:.1f}", theirs / ours, f"{difference:.0e}"
                timing.row(work, threads, peer, *figures)
    if not path:
        print("The denoiser was left out: pass --denoiser, or set DFLOW_TEST_DATA.")


if __name__ == "__main__":
    main()
