"""The layers that summarise, make or reorder the time axis."""

import itertools
import math

import numpy as np
from onnx import TensorProto

from dflow._exchange.onnx.writing.axes import columns, reshape
from dflow._exchange.onnx.writing.functions import Term, with_nan
from dflow._exchange.onnx.writing.joins import spread
from dflow._exchange.onnx.writing.values import Steps, Value, unsqueezed
from dflow._exchange.onnx.writing.writer import Call, Rule


def _own_axis(call: Call, steps: int) -> Steps:
    size = call.builder.constant([steps])
    return Steps(call.builder, call.add("Expand", size, call.writer.rows), size, size)


def _repeat(call: Call, x: Value, steps: int) -> Value:
    axis, one = _own_axis(call, steps), call.add("Unsqueeze", call.writer.per_row(x).name, [1])
    return call.result(spread(call, one, axis, len(x.dims)), axis)


def _unflatten(call: Call, x: Value, steps: int) -> Value:
    *leading, width = call.node.shape.dims
    y = reshape(call, call.writer.per_row(x), (*leading, steps, width)).name
    if count := len(leading):
        y = call.add("Transpose", y, perm=[0, count + 1, *range(1, count + 1), count + 2])
    return call.result(y, _own_axis(call, steps))


def _reverse(call: Call, x: Value) -> Value:
    assert x.steps
    y = call.add("ReverseSequence", x.name, x.steps.lengths, batch_axis=0, time_axis=1)
    return call.result(y, x.steps)


def _abbreviate(call: Call, x: Value) -> Value:
    backward = x.directions
    if not backward.any():
        return _pool(call, x, "last")
    last, first = (_pool(call, x, kind) for kind in ("last", "first"))
    if backward.ndim > 1:
        return call.result(call.add("Where", backward, first.name, last.name))
    # Slices are what `from_onnx` can follow.
    bounds = [0, *np.flatnonzero(np.diff(backward)) + 1, len(backward)]
    parts = [
        columns(call, first if backward[start] else last, start, stop).name
        for start, stop in itertools.pairwise(bounds)
    ]
    return call.result(call.add("Concat", *parts, axis=-1))


def _pool(call: Call, x: Value, kind: str) -> Value:
    steps, add, builder = x.steps, call.add, call.builder
    assert steps
    if kind == "first":
        y = add("Gather", x.name, 0, axis=1)
    elif kind == "last":
        y = add("Squeeze", steps.pick(x.name, add("Max", add("Sub", steps.column, 1), 0)), [1])
    elif kind == "max":
        real = steps.masked(x, -math.inf).name
        y = add("ReduceMax", real, [1], keepdims=0)
        if call.writer.graph.format > 1:  # No older model takes or makes NaN.
            y = with_nan(Term(builder, y), Term(builder, real), 1, keepdims=False).name
    else:
        y = add("ReduceSum", steps.masked(x).name, [1], keepdims=0)
    filled, count = (
        unsqueezed(builder, v, 2, len(x.dims) - 1) for v in (steps.filled, steps.column)
    )
    if kind == "mean":
        y = add("Div", y, add("Cast", count, to=TensorProto.FLOAT))
    return call.result(add("Where", filled, y, 0.0))


RULES: dict[str, Rule] = {
    "repeat": _repeat,
    "unflatten": _unflatten,
    "reverse": _reverse,
    "abbreviate": _abbreviate,
    "pool": _pool,
}
