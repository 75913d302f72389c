"""The nodes that merge several values, with NumPy's broadcasting."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from dflow._exchange.onnx.writing.axes import reshape
from dflow._exchange.onnx.writing.functions import FUNCTIONS, Term
from dflow._exchange.onnx.writing.values import Steps, Value, unsqueezed
from dflow._exchange.onnx.writing.writer import Call, Rule


def _aligned(call: Call, parts: Sequence[Value]) -> tuple[list[str], Steps | None]:
    """The parts on the first sequence's time axis, with axes of size 1 for those that they lack."""
    steps = next((part.steps for part in parts if part.steps), None)
    rank = (2 if steps else 1) + max(len(part.dims) for part in parts)
    names = []
    for part in parts:
        name = part.steps.resized(part, steps.room) if part.steps and steps else part.name
        lacking = rank - part.outer_axes - len(part.dims)
        names.append(unsqueezed(call.builder, name, part.outer_axes, lacking))
    return names, steps


def spread(call: Call, x: str, steps: Steps, rank: int) -> str:
    """Its one step at each of the steps. `rank` counts its inner axes."""
    return call.add("Expand", x, call.add("Concat", [1], steps.room, [1] * rank, axis=0))


def _directed(call: Call, parts: Sequence[Value], y: Term, steps: Steps | None) -> Value:
    """Values keep their direction if the operands agree on it. Repeated ones have no say."""
    shape = call.node.shape
    whole = [part for part in parts if part.steps and math.prod(part.dims) == shape.size]
    if len({part.directions.tobytes() for part in whole}) == 1:
        return call.result(y.name, steps, whole[0].directions.reshape(shape.dims))
    return call.result(y.name, steps)


def _elementwise(call: Call, *parts: Value, function: str) -> Value:
    names, steps = _aligned(call, parts)
    y = FUNCTIONS[function](*(Term(call.builder, name) for name in names))
    return _directed(call, parts, y, steps)


def _arithmetic(call: Call, *parts: Value) -> Value:
    names, steps = _aligned(call, parts)
    y = reduce(FUNCTIONS[call.node.kind], (Term(call.builder, name) for name in names))
    # Format 1 has it that joining blueprints loses their directions.
    keeps = len(parts) > 1 and sum(not part.fixed for part in parts) == 1
    return _directed(call, parts, y, steps) if keeps else call.result(y.name, steps)


def _concat(call: Call, *given: Value) -> Value:
    parts = given if call.node.shape.fixed else [*map(call.writer.per_row, given)]
    names, steps = _aligned(call, parts)
    whole = [
        spread(call, name, steps, len(part.dims)) if steps and not part.steps else name
        for name, part in zip(names, parts, strict=True)
    ]
    backward = np.concatenate([part.directions for part in parts], axis=-1)
    return call.result(call.add("Concat", *whole, axis=-1), steps, backward)


def _matmul(call: Call, left: Value, right: Value) -> Value:
    """As in NumPy, a lone axis is a row on the left and a column on the right."""
    right = reshape(call, right, (*right.dims, 1)) if len(right.dims) == 1 else right
    if right.fixed and len(right.dims) == 2:  # One product serves the whole batch.
        names, steps = [left.name, call.add("Squeeze", right.name, [0])], left.steps
    else:
        names, steps = _aligned(call, [left, right])
    y = call.result(call.add("MatMul", *names), steps)
    return replace(y, name=call.add("Reshape", y.name, [0] * y.outer_axes + [*y.dims]))


RULES: dict[str, Rule] = {
    "add": _arithmetic,
    "subtract": _arithmetic,
    "multiply": _arithmetic,
    "elementwise": _elementwise,
    "concat": _concat,
    "matmul": _matmul,
}
