"""A workload's stack in each peer, with dflow's weights and in the peer's own best layout."""

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_graphs
import torch
from workloads import Workload

import dflow as d

# Both would otherwise report their use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
onnxruntime, openvino = map(importlib.import_module, ("onnxruntime", "openvino"))

# Takes a padded time-major batch, its lengths and a state. Gives the output and the next state.
Peer = Callable[[Any, Any, Any], tuple[Any, Any]]


def versions() -> str:
    return (
        f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}, "
        f"OpenVINO {openvino.__version__.split('-')[0]}"
    )


def with_weights(model: d.Model, **modules: Any) -> Any:
    """The modules under the names of the model's layers, holding its parameters."""
    whole = torch.nn.ModuleDict(modules)
    whole.load_state_dict({name: torch.tensor(array) for name, array in model.params.items()})
    return whole


def torch_stack(work: Workload, cell: str) -> Any:
    kind = getattr(torch.nn, cell.upper())
    return kind(work.inputs, work.hidden, work.layers, bidirectional=work.ragged)


def pytorch(work: Workload, cell: str, model: d.Model, threads: int) -> Peer:
    """The caller sets the thread count, which is the process's, and turns gradients off."""
    stack = with_weights(model, stack=torch_stack(work, cell)).stack.eval()
    rnn = torch.nn.utils.rnn

    def run(x: Any, lengths: Any, state: Any) -> tuple[Any, Any]:
        if not work.ragged:
            y, state = stack(torch.from_numpy(x), state)
            return y.numpy(), state
        y, state = stack(rnn.pack_padded_sequence(torch.from_numpy(x), lengths, False, False))
        return rnn.pad_packed_sequence(y)[0].numpy(), state

    return run


def onnx_runtime(work: Workload, cell: str, model: d.Model, threads: int) -> Peer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    steps = "time" if work.ragged else work.steps
    session = onnxruntime.InferenceSession(
        onnx_graphs.build(work, cell, model, steps, work.batch), options
    )
    names = [each.name for each in session.get_inputs()]
    return _from_lists(work, cell, lambda *x: session.run(None, dict(zip(names, x, strict=True))))


def open_vino(work: Workload, cell: str, model: d.Model, threads: int) -> Peer:
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    graph = core.read_model(onnx_graphs.build(work, cell, model, work.steps, work.batch))
    request = core.compile_model(graph, "CPU", settings).create_infer_request()

    def call(x: Any, *others: Any) -> Any:
        # With a free time axis it would ignore the lengths, so every batch gets the most steps.
        full = np.pad(x, [(0, work.steps - len(x)), (0, 0), (0, 0)]) if work.ragged else x
        y, *state = request.infer((full, *others), share_inputs=True).to_tuple()
        return y[: len(x)], *state

    return _from_lists(work, cell, call)


def _from_lists(work: Workload, cell: str, call: Callable[..., Any]) -> Peer:
    shape = 1, work.batch, work.hidden
    zeros = [np.zeros(shape, np.float32) for _ in onnx_graphs.state_entries(work, cell)]

    def run(x: Any, lengths: Any, state: Any) -> tuple[Any, Any]:
        results = call(x, lengths) if work.ragged else call(x, *state or zeros)
        return results[0], results

    return run
