"""Convolution over time."""

from typing import Any

import numpy as np

from dflow._exchange.onnx.writing.folding import Folding
from dflow._exchange.onnx.writing.functions import activated
from dflow._exchange.onnx.writing.values import Steps, Value
from dflow._exchange.onnx.writing.writer import Call, Rule


def _conv1d(
    call: Call, given: Value, kernel: int, stride: int, dilation: int, padding: str, **options: Any
) -> Value:
    folding, add, reach = Folding(call, given), call.add, (kernel - 1) * dilation
    x, steps, lost = folding.x, folding.steps, reach if padding == "valid" else 0

    def shortened(count: str) -> str:
        return add("Div", add("Add", add("Max", add("Sub", count, lost), 0), stride - 1), stride)

    room, pads = steps.room, [0, 0]
    if not reach:
        whole = x.name
    elif padding == "valid":
        room = add("Max", room, reach + 1)  # The operator needs one whole window.
        whole = steps.resized(x, room)
    elif padding == "causal":
        whole, pads = _with_history(call, folding, reach)
    elif stride == 1:
        whole, pads = steps.masked(x).name, [reach // 2, reach - reach // 2]
    else:
        whole = _centred(call, x, steps, reach, stride)
    parameters = map(call.weight, ("weight", "bias"))
    attributes = {"dilations": [dilation], "strides": [stride], "pads": pads}
    y = add("Conv", add("Transpose", whole, perm=[0, 2, 1]), *parameters, **attributes)
    if lost or stride > 1:
        steps = Steps(call.builder, *map(shortened, (steps.lengths, steps.size, room)))
    y = add("Transpose", y, perm=[0, 2, 1])
    return folding.unfolded(activated(call.builder, y, options["activation"]), steps)


def _with_history(call: Call, folding: Folding, reach: int) -> tuple[str, list[int]]:
    add, steps, first = call.add, folding.steps, folding.first_state("history")
    if first is None:
        return folding.x.name, [reach, 0]
    whole = add("Concat", add("Transpose", first, perm=[1, 0, 2]), folding.x.name, axis=1)
    latest = steps.pick(whole, add("Add", steps.column, np.arange(reach)))
    folding.end_in("history", add("Transpose", latest, perm=[1, 0, 2]))
    return whole, [0, 0]


def _centred(call: Call, x: Value, steps: Steps, reach: int, stride: int) -> str:
    """With a stride, the zeros that "same" puts before a row depend on its length."""
    add = call.add
    overhang = add("Mod", add("Add", steps.column, stride - 1), stride)
    before = add("Div", add("Max", add("Sub", reach, overhang), 0), 2)
    count = add("Squeeze", add("Add", steps.room, reach))
    positions = add("Add", add("Range", 0, count, 1), add("Sub", reach, before))
    return steps.pick(steps.padded(steps.masked(x), [reach], [reach]), positions)


RULES: dict[str, Rule] = {"conv1d": _conv1d}
