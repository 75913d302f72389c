"""The nodes that work along inner axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from dflow._exchange.onnx.writing.functions import Term, with_nan
from dflow._exchange.onnx.writing.values import Value
from dflow._exchange.onnx.writing.writer import Call, Rule


def _moved(x: Value, name: str, move: Callable[[Any], Any]) -> Value:
    """What has the values of x, each with its direction, where `move` puts them."""
    directions = move(x.directions)
    backward = None if x.backward is None else directions
    return replace(x, name=name, dims=directions.shape, backward=backward)


def reshape(call: Call, x: Value, shape: Sequence[int]) -> Value:
    if tuple(shape) == x.dims:
        return x
    name = call.add("Reshape", x.name, [0] * x.outer_axes + [*shape])
    return _moved(x, name, lambda each: each.reshape(shape))


def transpose(call: Call, x: Value, axes: Sequence[int]) -> Value:
    order = [*range(x.outer_axes), *(x.outer_axes + axis for axis in axes)]
    return _moved(x, call.add("Transpose", x.name, perm=order), lambda each: each.transpose(axes))


def columns(call: Call, x: Value, start: int, stop: int) -> Value:
    name = call.add("Slice", x.name, [start], [stop], [-1])
    return _moved(x, name, lambda each: each[..., start:stop])


def _take(call: Call, x: Value, columns: Sequence[int]) -> Value:
    name = call.add("Gather", x.name, columns, axis=-1)
    return _moved(x, name, lambda each: each[..., list(columns)])


def _reduce(call: Call, x: Value, function: str, keepdims: bool) -> Value:
    keepdims, axis = keepdims or len(x.dims) == 1, x.outer_axes + len(x.dims) - 1
    y = call.add(f"Reduce{function.title()}", x.name, [axis], keepdims=keepdims)
    if function in ("max", "min"):
        y = with_nan(Term(call.builder, y), Term(call.builder, x.name), axis, keepdims).name
    return call.result(y, x.steps)


def _sort(call: Call, x: Value) -> Value:
    """ONNX does not order NaN, so each is sorted as an infinity and then put back."""
    add, width, axis = call.add, x.dims[-1], x.outer_axes + len(x.dims) - 1
    missing = add("IsNaN", x.name)
    keys = add("Where", missing, math.inf, x.name)
    ordered, _ = call.builder.add_several(2, "TopK", keys, [width], largest=0)
    count = add("ReduceSum", add("Cast", missing, to=TensorProto.INT64), [axis])
    is_nan = add("Greater", count, np.arange(width)[::-1])
    return call.result(add("Where", is_nan, math.nan, ordered), x.steps)


RULES: dict[str, Rule] = {
    "reshape": reshape,
    "transpose": transpose,
    "columns": columns,
    "take": _take,
    "reduce": _reduce,
    "cumsum": lambda call, x: call.result(call.add("CumSum", x.name, -1), x.steps),
    "sort": _sort,
}
