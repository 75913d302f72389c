"""The built-in cells, as the operators of their names."""

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from dflow._blueprint.outlines import DIRECTIONS, GATES
from dflow._exchange.building.builder import Array
from dflow._exchange.building.cells import reorder
from dflow._exchange.onnx.writing.folding import Folding
from dflow._exchange.onnx.writing.functions import ACTIVATIONS
from dflow._exchange.onnx.writing.values import Steps, Value
from dflow._exchange.onnx.writing.writer import Call, Rule

_DIRECTIONS = {"forward": "forward", "backward": "reverse"}
SUFFIXES = ("", "_reverse")


def directed(y: Value, direction: str) -> Value:
    sides = {"backward": [True], "both": [False, True]}.get(direction, [False])
    return replace(y, backward=np.broadcast_to(np.repeat(sides, y.dims[-1] // len(sides)), y.dims))


def _stack(
    call: Call, x: Value, *_: Value, width: int, layers: int, direction: str, **options: Any
) -> Value:
    folding, add, operator = Folding(call, x), call.add, call.node.kind.upper()
    steps, sides, keys = folding.steps, DIRECTIONS[direction], list(call.entries)
    attributes = _cell_attributes(options, sides)
    attributes |= {"hidden_size": width, "direction": _DIRECTIONS.get(direction, "bidirectional")}
    lengths = add("Cast", steps.lengths, to=TensorProto.INT32)
    first = [folding.first_state(key) for key in keys]
    y, lasts = add("Transpose", folding.x.name, perm=[1, 0, 2]), []
    for layer in range(layers):
        span = [layer * sides], [(layer + 1) * sides], [0]
        starts = [entry and add("Slice", entry, *span) for entry in first]
        arrays, projection = _cell_weights(call, layer, sides), options.get("projection")
        if projection:
            y, starts[0] = _unprojected(call, steps, direction, arrays, y, starts[0]), None
        weights = {key: call.weight(f"{key}{layer}", array) for key, array in arrays.items()}
        inputs = [y, *map(weights.get, "WRB"), lengths, *starts, *filter(None, [weights.get("P")])]
        y, *ends = call.builder.add_several(1 + len(keys), operator, *inputs, **attributes)
        if projection:
            y, ends[0] = (add("MatMul", each, weights["H"]) for each in (y, ends[0]))
        lasts.append(ends)
        if direction == "sum":
            y = add("ReduceSum", y, [1], keepdims=0)
        else:
            y = add(
                "Reshape",
                add("Transpose", y, perm=[0, 2, 1, 3]),
                [0, 0, sides * (projection or width)],
            )
    for key, start, *ends in zip(keys, first, *lasts, strict=True):
        # ONNX gives zeros for a row with no steps, where dflow keeps its state.
        folding.end_in(key, add("Where", steps.filled, add("Concat", *ends, axis=0), start or 0.0))
    return directed(folding.unfolded(add("Transpose", y, perm=[1, 0, 2]), steps), direction)


def _cell_weights(call: Call, layer: int, sides: int) -> dict[str, Array]:
    """W, R and B; P if there are peepholes; and H, a projection as `[sides, width, projection]`."""

    def stacked(part: str, gates: str = call.node.kind) -> Array:
        names = [f"{part}_l{layer}{side}" for side in SUFFIXES[:sides]]
        return np.stack([reorder(call.array(name), gates, "dflow", "onnx") for name in names])

    arrays = {"W": stacked("weight_ih"), "R": stacked("weight_hh")}
    arrays["B"] = np.hstack([stacked("bias_ih"), stacked("bias_hh")])
    if call.node.options.get("peephole"):
        arrays["P"] = stacked("weight_peephole", "peephole").reshape(sides, -1)
    if call.node.options.get("projection"):
        arrays["H"] = np.stack(
            [call.array(f"weight_hr_l{layer}{side}").T for side in SUFFIXES[:sides]]
        )
    return arrays


def _unprojected(
    call: Call, steps: Steps, direction: str, arrays: dict[str, Array], x: str, first: str | None
) -> str:
    """ONNX's LSTM has no projection, so that moves into R.

    A first h then has no place in the state, and joins the input of each direction's first step.
    """
    add, hidden, sides = call.add, arrays["R"], len(arrays["R"])
    arrays["R"] = np.float64(hidden) @ arrays["H"].swapaxes(1, 2)
    if first is None:
        return x
    times = add("Unsqueeze", add("Range", 0, add("Squeeze", steps.room), 1), [1, 2])
    for side in range(sides):
        start = add("Sub", steps.column, 1) if side or direction == "backward" else 0
        own = add(
            "Where", add("Equal", times, start), add("Slice", first, [side], [side + 1], [0]), 0.0
        )
        x = add("Concat", x, own, axis=2)
        arrays["W"] = np.dstack([arrays["W"], hidden * (np.arange(sides) == side)[:, None, None]])
    return x


def _cell_attributes(options: dict[str, Any], sides: int) -> dict[str, Any]:
    if "reset" in options:
        return {"linear_before_reset": int(options["reset"] == "after")}
    if alpha := options.get("alpha"):
        return {"activations": ["LeakyRelu"] * sides, "activation_alpha": [alpha] * sides}
    if "activation" in options:
        return {"activations": [ACTIVATIONS[options["activation"]][0]] * sides}
    return {}


RULES: dict[str, Rule] = dict.fromkeys(GATES, _stack)
