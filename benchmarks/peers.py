"""A workload's stack in each peer, with dflow's weights and in the peer's own best layout."""

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from workloads import Workload

import dflow as d

# Both would otherwise report their use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
onnxruntime, openvino = map(importlib.import_module, ("onnxruntime", "openvino"))

# Takes a padded time-major batch, its lengths and a state. Gives the output and the next state.
Peer = Callable[[Any, Any, Any], tuple[Any, Any]]

_ONNX_GATES = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}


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
    session = onnxruntime.InferenceSession(_onnx(work, cell, model, steps), options)
    names = [each.name for each in session.get_inputs()]
    return _from_lists(work, cell, lambda *x: session.run(None, dict(zip(names, x, strict=True))))


def open_vino(work: Workload, cell: str, model: d.Model, threads: int) -> Peer:
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    graph = core.read_model(_onnx(work, cell, model, work.steps))
    request = core.compile_model(graph, "CPU", settings).create_infer_request()

    def call(x: Any, *others: Any) -> Any:
        # With a free time axis it would ignore the lengths, so every batch gets the most steps.
        full = np.pad(x, [(0, work.steps - len(x)), (0, 0), (0, 0)]) if work.ragged else x
        y, *state = request.infer((full, *others), share_inputs=True).to_tuple()
        return y[: len(x)], *state

    return _from_lists(work, cell, call)


def _from_lists(work: Workload, cell: str, call: Callable[..., Any]) -> Peer:
    zeros = [np.zeros((1, work.batch, work.hidden), np.float32) for _ in _state(work, cell)]

    def run(x: Any, lengths: Any, state: Any) -> tuple[Any, Any]:
        y, *state = call(x, lengths) if work.ragged else call(x, *state or zeros)
        return y, state

    return run


def _state(work: Workload, cell: str) -> str:
    """The entries that the ONNX graph takes and gives: only a stream carries any."""
    return "" if work.steps > 1 else "hc" if cell == "lstm" else "h"


def _onnx(work: Workload, cell: str, model: d.Model, steps: int | str) -> bytes:
    """One recurrent operator for each layer, with nothing to transpose."""

    def gates(name: str) -> Any:
        sides = [
            model.params[f"stack.{name}{side}"] for side in ("", "_reverse")[: work.directions]
        ]
        blocks = np.split(np.stack(sides), len(_ONNX_GATES[cell]), axis=1)
        return np.concatenate([blocks[gate] for gate in _ONNX_GATES[cell]], axis=1)

    def floats(name: str, *shape: Any) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    state = _state(work, cell)
    options: Any = {
        "hidden_size": work.hidden,
        **({"linear_before_reset": 1} if cell == "gru" else {}),
    }
    options["direction"] = "bidirectional" if work.ragged else "forward"
    constants, nodes = {"joined": np.array([0, work.batch, -1]), "axis": np.array([1])}, []
    for layer in range(work.layers):
        biases = [gates(f"bias_{half}_l{layer}") for half in ("ih", "hh")]
        weights = {
            f"w{layer}": gates(f"weight_ih_l{layer}"),
            f"r{layer}": gates(f"weight_hh_l{layer}"),
            f"b{layer}": np.concatenate(biases, axis=1),
        }
        constants |= weights
        reads = [f"x{layer}", *weights, "lengths" if work.ragged else "", *state]
        writes = [f"y{layer}", *(f"next_{entry}" for entry in state)]
        nodes.append(helper.make_node(cell.upper(), reads, writes, **options))
        if work.ragged:
            nodes.append(helper.make_node("Transpose", writes, [f"t{layer}"], perm=[0, 2, 1, 3]))
            nodes.append(helper.make_node("Reshape", [f"t{layer}", "joined"], [f"x{layer + 1}"]))
        else:
            nodes.append(helper.make_node("Squeeze", [writes[0], "axis"], [f"x{layer + 1}"]))
    del constants["axis" if work.ragged else "joined"]
    inputs = [floats("x0", steps, work.batch, work.inputs)]
    inputs += [floats(entry, 1, work.batch, work.hidden) for entry in state]
    if work.ragged:
        inputs.append(helper.make_tensor_value_info("lengths", TensorProto.INT32, [work.batch]))
    outputs = [floats(f"x{work.layers}", steps, work.batch, work.hidden * work.directions)]
    outputs += [floats(f"next_{entry}", 1, work.batch, work.hidden) for entry in state]
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, work.name, inputs, outputs, tensors)
    whole = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(whole.SerializeToString())
