"""A workload's stack as the leanest ONNX graph: one operator for each layer, and no transposes."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from workloads import Workload

import dflow as d

# The positions of ONNX's gates among PyTorch's.
_GATES = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}


def state_entries(work: Workload, cell: str) -> str:
    """What the graph takes and gives. Only a single step has any, and its h is its output too."""
    return "" if work.steps > 1 else "hc" if cell == "lstm" else "h"


def build(work: Workload, cell: str, model: d.Model, steps: int | str, batch: int | str) -> bytes:
    """A size that is given as a name stays free."""

    def gates(name: str) -> Any:
        sides = [model.params[f"stack.{name}{end}"] for end in ("", "_reverse")[: work.directions]]
        blocks = np.split(np.stack(sides), len(_GATES[cell]), axis=1)
        return np.concatenate([blocks[gate] for gate in _GATES[cell]], axis=1)

    def floats(name: str, length: int | str, width: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [length, batch, width])

    state, x = state_entries(work, cell), "x"
    last = [f"next_{entry}" for entry in state]
    options: dict[str, Any] = {"linear_before_reset": 1} if cell == "gru" else {}
    options["direction"] = "bidirectional" if work.ragged else "forward"
    constants = {} if state else {"shape": np.array([0, batch, -1] if work.ragged else [1])}
    nodes = []
    for layer in range(work.layers):
        biases = [gates(f"bias_{half}_l{layer}") for half in ("ih", "hh")]
        weights = {
            f"w{layer}": gates(f"weight_ih_l{layer}"),
            f"r{layer}": gates(f"weight_hh_l{layer}"),
            f"b{layer}": np.concatenate(biases, axis=1),
        }
        constants |= weights
        reads, y = [x, *weights, "lengths" * work.ragged, *state], "" if state else f"y{layer}"
        nodes.append(
            helper.make_node(cell.upper(), reads, [y, *last], hidden_size=work.hidden, **options)
        )
        x = f"x{layer + 1}"
        if work.ragged:
            nodes.append(helper.make_node("Transpose", [y], [f"t{layer}"], perm=[0, 2, 1, 3]))
            nodes.append(helper.make_node("Reshape", [f"t{layer}", "shape"], [x]))
        elif not state:
            nodes.append(helper.make_node("Squeeze", [y, "shape"], [x]))
    inputs = [floats("x", steps, work.inputs), *(floats(name, 1, work.hidden) for name in state)]
    if work.ragged:
        inputs.append(helper.make_tensor_value_info("lengths", TensorProto.INT32, [batch]))
    outputs = [floats(name, steps, work.hidden * work.directions) for name in last or [x]]
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, work.name, inputs, outputs, tensors)
    whole = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(whole.SerializeToString())
