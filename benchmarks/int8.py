"""Times int8 beside float32 and ONNX Runtime's dynamic int8 LSTM, and measures what each loses."""

import contextlib
import functools
import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx_graphs
import peers
import timing
from workloads import WORKLOADS, Workload

import dflow as d


def _quantized(work: Workload, model: d.Model) -> bytes:
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)  # It advises preprocessing, which a bare operator cannot use.
    with tempfile.TemporaryDirectory() as folder:
        exact, rounded = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        exact.write_bytes(onnx_graphs.build(work, "lstm", model, work.steps, work.batch))
        quantize_dynamic(exact, rounded)
        return rounded.read_bytes()


def measure(work: Workload, rounds: int) -> float:
    """Prints a row, and gives the ratio to ONNX Runtime."""
    model, x = work.model("lstm"), np.stack(work.sequences()[: work.batch])
    graph, feed = _quantized(work, model), {"x": np.ascontiguousarray(x.swapaxes(0, 1))}
    with contextlib.ExitStack() as scopes:
        calls = {}
        for threads in timing.THREAD_COUNTS:
            for precision in ("int8", "float32"):
                scope = scopes.enter_context(d.scope(threads=threads, precision=precision))
                calls[precision, threads] = functools.partial(scope.compile(model), x)
            options = peers.onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            session = peers.onnxruntime.InferenceSession(graph, options)
            calls["onnx", threads] = functools.partial(session.run, None, feed)
        exact = calls["float32", 1]()
        outputs = calls["int8", 1](), calls["onnx", 1]()[0].swapaxes(0, 1)
        errors = [np.linalg.norm(each - exact) / np.linalg.norm(exact) for each in outputs]
        turns = {key: timing.repeating(call, work.batches) for key, call in calls.items()}
        ours, own_exact, theirs = timing.compete(turns, rounds).values()
    timing.row(
        work.name,
        *map(timing.spread, (ours, theirs)),
        *(timing.ratio(each, ours) for each in (theirs, own_exact)),
        *(f"{each:.2%}" for each in errors),
    )
    return timing.ratio(theirs, ours)


def report(rounds: int) -> None:
    columns = "dflow", "ONNX Runtime", "ratio", "over float32", "dflow's error", "its error"
    timing.heading("int8", "workload", *columns)
    names = "utterance", "forecast", "text", "lm"
    timing.footing([measure(WORKLOADS[name], rounds) for name in names])
