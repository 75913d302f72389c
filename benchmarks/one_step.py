"""Times real graphs of one step beside ONNX Runtime: Silero's voice detector, DTLN and GTCRN.

Silero comes from PyPI. The others are read from $DFLOW_TEST_DATA/models.
"""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timing
from wheels import unpacked

import dflow as d

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

STREAMS, FRAMES = 64, 500


@dataclass(frozen=True)
class Graph:
    """batched: the file takes several streams at once, on the axis before its state's last."""

    file: Path
    state: dict[str, str]
    fixed: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    batched: bool = False

    def model(self) -> d.Model:
        return d.from_onnx(self.file, state=self.state, fixed=self.fixed, shapes=self.shapes)


def silero(folder: Path) -> dict[str, Graph]:
    data, state = unpacked("silero-vad==6.2.3", folder) / "silero_vad/data", {"state": "stateN"}
    free = partial(Graph, state=state, shapes={"input": (1, 576)}, batched=True)
    return {
        **{
            f"Silero{ending}": free(data / f"silero_vad{ending}.onnx", fixed={"sr": 16000})
            for ending in ("", "_16k_op15", "_op18_ifless")
        },
        "Silero_half": free(data / "silero_vad_half.onnx"),
        "Silero_openvino": Graph(data / "silero_vad_openvino_16k.onnx", state),
        "Silero_sequence": Graph(data / "silero_vad_16k_sequence.onnx", {"h": "hn", "c": "cn"}),
    }


def denoisers(folder: Path) -> dict[str, Graph]:
    caches = {f"{name}_cache": f"{name}_cache_out" for name in ("conv", "tra", "inter")}
    return {
        "DTLN 1": Graph(folder / "dtln/model_1.onnx", {"input_3": "tf_op_layer_stack_2"}),
        "DTLN 2": Graph(folder / "dtln/model_2.onnx", {"input_5": "tf_op_layer_stack_5"}),
        "GTCRN": Graph(folder / "gtcrn/gtcrn_simple.onnx", caches),
        "GTCRN_unsimplified": Graph(folder / "gtcrn/gtcrn.onnx", caches),
    }


class Peer:
    """ONNX Runtime on one graph. Its first input is the frame, and its first output the answer."""

    def __init__(self, graph: Graph, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self._graph, self.session = graph, onnxruntime.InferenceSession(graph.file, options)
        self._shapes = {
            each.name: graph.shapes.get(each.name)
            or [size if isinstance(size, int) else 1 for size in each.shape]
            for each in self.session.get_inputs()
        }
        self._input, *_ = self._shapes
        self._outputs = [self.session.get_outputs()[0].name, *graph.state.values()]

    def noise(self, streams: int, frames: int) -> Any:
        """`[streams, frames, ...]`, whose loudness comes and goes."""
        shape, random = self._shapes[self._input][1:], np.random.default_rng(0)
        loudness = np.sin(np.arange(frames) / 9).reshape(-1, *[1] * len(shape)) ** 2
        return (loudness * random.uniform(0, 1, (streams, frames, *shape))).astype(np.float32)

    def frames(self, x: Any) -> Iterator[Any]:
        """The answer to each of `[frames, streams, ...]`."""
        feed = {name: np.zeros(self._shapes[name], np.float32) for name in self._graph.state}
        feed = {name: each.repeat(x.shape[1], axis=-2) for name, each in feed.items()}
        feed |= {name: np.array(value) for name, value in self._graph.fixed.items()}
        for frame in x:
            feed[self._input] = frame
            y, *state = self.session.run(self._outputs, feed)
            feed.update(zip(self._graph.state, state, strict=True))
            yield y

    def __call__(self, x: Any) -> Any:
        """From `[streams, frames, ...]`, with the streams in turn unless the graph has a batch."""
        groups = [x] if self._graph.batched else x[:, None]
        answers = ([*self.frames(np.ascontiguousarray(group.swapaxes(0, 1)))] for group in groups)
        return np.concatenate([np.swapaxes(each, 0, 1) for each in answers])


def _work(graph: Graph, scope: d.Scope, threads: int) -> dict[str, dict[str, Callable[[], Any]]]:
    peer, network = Peer(graph, threads), scope.compile(graph.model())
    one, many, keys = peer.noise(1, FRAMES), peer.noise(STREAMS, 10), [*map(str, range(STREAMS))]
    np.testing.assert_allclose(network(one).ravel(), peer(one).ravel(), atol=1e-4)
    streams, by_time = network.keyed_streams(), np.ascontiguousarray(many.swapaxes(0, 1))
    whole = partial(peer, one)
    if graph.batched:  # Silero has a file of its own for whole recordings.
        other = Peer(Graph(graph.file.with_name("silero_vad_16k_sequence.onnx"), {}), threads)
        zeros = np.zeros((1, 1, 128), np.float32)
        whole = partial(other.session.run, None, {"input": one[0], "h": zeros, "c": zeros})
    return {
        f"{FRAMES} frames, one a call": {
            "dflow": lambda: [*network.stream(one[0])],
            "peer": partial(peer, one),
        },
        f"10 calls of {STREAMS} streams": {
            "dflow": lambda: [streams.step(keys, frame) for frame in by_time],
            "peer": partial(peer, many),
        },
        f"{FRAMES} frames at once": {"dflow": partial(network, one), "peer": whole},
    }


def report(graphs: dict[str, Graph], rounds: int) -> None:
    timing.heading("Graphs of one step", "model", "work", "dflow", "ONNX Runtime", "ratio")
    for name, graph in graphs.items():
        with contextlib.ExitStack() as scopes:
            work = {
                threads: _work(graph, scopes.enter_context(d.scope(threads=threads)), threads)
                for threads in timing.THREAD_COUNTS
            }
            for title in work[1]:
                turns = {
                    (side, threads): timing.repeating(function, 1)
                    for threads in work
                    for side, function in work[threads][title].items()
                }
                own, theirs = timing.compete(turns, rounds).values()
                timing.row(
                    name, title, *map(timing.spread, (own, theirs)), timing.ratio(theirs, own)
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    data = os.environ.get("DFLOW_TEST_DATA")
    with tempfile.TemporaryDirectory() as folder:
        graphs = silero(Path(folder)) | (denoisers(Path(data, "models")) if data else {})
        # The names with an underscore are other exports of the same models.
        report({k: v for k, v in graphs.items() if "_" not in k}, parser.parse_args().rounds)


if __name__ == "__main__":
    main()
