"""The operations of array code that are layers over time, or that read ids."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint, graph_of, node_of
from dflow._exchange.building.builder import Array
from dflow._exchange.building.cells import Cell
from dflow._exchange.building.functions import Function
from dflow._exchange.building.marks import untrained
from dflow._exchange.building.recurrence import Final, Recurrence, Start
from dflow._exchange.tracing.joins import Value, combine, narrow
from dflow._exchange.tracing.tensor import READS_PADDING, Axis, Batch, Tensor, Time, describe
from dflow._exchange.tracing.trace import Given, Ids, Lost, Norm
from dflow._layers import stepwise
from dflow._layers.time import pool

# A sum or mean across so few columns adds them one by one, which keeps such a model's digest.
_MOST_SUMMANDS = 16


def constant(value: object, what: str) -> Array:
    if hasattr(value, "ndim") and not isinstance(value, np.ndarray | np.generic):
        raise UnsupportedError(f"its {what} must be constant, but depends on the inputs.")
    return np.asanyarray(value)


def embed(ids: Tensor, table: Value, name: str | None = None, padding: int | None = None) -> Tensor:
    (source, *others), builder = ids.trace.sources(ids.columns), ids.trace.builder
    if others or not isinstance(source, Ids) or ids.columns.size > 1:
        raise UnsupportedError("its ids must come straight from an input.")
    table = constant(table, "table")
    given = builder.ids(source.name, source.sequence, len(table))
    vectors = builder.embedding(given, table, name, padding)
    if ids.time and ids.time.size in ids.trace.sequences:
        ids.trace.sequences[ids.time.size] = vectors
    columns = ids.trace.columns(vectors).reshape(*ids.columns.shape, -1)
    return replace(ids.unsqueeze(-1), columns=columns)


def summarise(x: Tensor, kind: str, axes: Sequence[int] | None, keep: bool) -> Tensor:
    """kind: "mean", "sum", "max", "min" or "norm"."""
    if kind == "min":
        negated = replace(combine("multiply", x, -1), padding=x.padding and -x.padding)
        return combine("multiply", summarise(negated, "max", axes, keep), -1)
    chosen = sorted({axis % x.ndim for axis in axes} if axes else range(x.ndim), reverse=True)
    for axis in chosen:
        if kind == "norm":
            x = _norm(x, axis)
        elif time := x.time_along(axis):
            x = _pool(x, kind, axis, time)
        elif x.repeats(axis) and kind != "sum":
            x = x.take(axis, np.array([0]))
        elif x.axes[axis]:
            across = describe(x.axes[axis])
            raise UnsupportedError(f"it takes a {kind} across {across}, which no layer does.")
        elif (count := x.shape[axis]) <= (1 if kind == "max" else _MOST_SUMMANDS):
            x = reduce(
                partial(combine, "add"), (x.take(axis, np.array([at])) for at in range(count))
            )
            x = combine("divide", x, np.array(count)) if kind == "mean" else x
        else:
            x = x.map(partial(getattr(np, kind), axis=-1, keepdims=True), axis)
    return x if keep else reduce(Tensor.squeeze, chosen, x)


def _norm(x: Tensor, axis: int) -> Tensor:
    if x.axes[axis] or x.columns.shape[axis] != x.columns.size:
        raise UnsupportedError("it takes a norm other than of all the columns of one vector.")
    return replace(x, columns=x.trace.columns(Norm(node_of(x.blueprint()))).reshape([1] * x.ndim))


def _pool(x: Tensor, kind: str, axis: int, time: Time) -> Tensor:
    padding = math.nan if x.padding is None else x.padding
    if time.padded and not {"sum": padding == 0, "max": padding <= -1e9}.get(kind):
        raise UnsupportedError(READS_PADDING)
    result = x.map(pool(kind)).with_axis(axis, ())
    if kind == "sum":
        x.trace.sums[node_of(result.blueprint())] = time.real
    return result


def pad(x: Tensor, margins: Sequence[tuple[int, int]], mode: str, value: object) -> Tensor:
    """Zeros around time are noted for the convolution that must follow. One pair for each axis."""
    for axis, (left, right) in enumerate(margins):
        if not left and not right:
            continue
        time = x.time_along(axis)
        if not time or mode != "constant" or value or any(time.margins) or min(left, right) < 0:
            raise UnsupportedError(f"it pads other than time with zeros (mode={mode!r}).")
        x = x.with_axis(
            axis, (replace(time, size=time.size + left + right, margins=(left, right)),)
        )
    return x


def convolve(
    x: Tensor,
    weight: Value,
    bias: Value | None,
    stride: int,
    dilation: int,
    margins: tuple[int, int] | None,
    name: str | None = None,
) -> Tensor:
    """`x` is `[batch, inputs, time]`. Margins of None are those of dflow's "same"."""
    weight = constant(weight, "weight")
    bias = None if bias is None else constant(bias, "bias")
    reach = (weight.shape[2] - 1) * dilation
    earlier = x.time.margins if x.time else (0, 0)
    if x.time and any(earlier):
        x = x.with_axis(2, (replace(x.time, size=x.shape[2] - sum(earlier), margins=(0, 0)),))
    steps, time, rows = as_sequence(x.transpose([2, 0, 1]))
    moving = margins is None and stride > 1 and reach > 0 and not any(earlier)
    left, right = margins or _same_margins(time.size + sum(earlier), reach, stride)
    margins = (earlier[0] + left, earlier[1] + right)
    padding = "same" if moving else _padding(margins, reach, stride, time)
    if padding == "same" and time.padded and (moving or x.padding != 0):
        raise UnsupportedError(READS_PADDING)
    convolution = partial(x.trace.builder.conv1d, dilation=dilation, padding=padding)
    if padding == "same" and stride > 1 and sum(margins) == reach and not moving:
        # dflow's strided windows move with the length, so take them all and then skip.
        steps = convolution(steps, weight, bias, name)
        identity = untrained(np.eye(len(weight))[..., None])
        y = x.trace.builder.conv1d(steps, identity, None, None, stride=stride)
    else:
        y = convolution(steps, weight, bias, name, stride=stride)
    size = (time.size + sum(margins) - reach - 1) // stride + 1
    real = (time.real - reach * (padding == "valid") - 1) // stride + 1
    if padding == "causal" and margins[1] and size == real:  # The stride hides the added steps.
        raise UnsupportedError(f"its padding={list(margins)} adds steps at some lengths.")
    columns = x.trace.columns(y).reshape(1, -1, 1)
    return Tensor(x.trace, columns, (rows, (), (Time(size, real, time.ragged),)))


def _padding(margins: tuple[int, int], reach: int, stride: int, time: Time) -> str:
    if margins[0] == reach:  # Any zeros at the end only add steps, which must be cut off later.
        return "causal"
    if margins == (0, 0):
        return "valid"
    # For one length, TensorFlow writes its strided "same" as so many zeros, with more at the end.
    uneven = margins == _same_margins(time.size, reach, stride) and margins[0] < margins[1]
    if margins == _halves(reach) or (uneven and not time.padded):
        return "same"
    raise UnsupportedError(
        f"its padding={list(margins)} is none of causal, same and valid for a kernel that spans "
        f"{reach + 1} steps."
    )


def _same_margins(steps: int, reach: int, stride: int) -> tuple[int, int]:
    return _halves(max(reach - (steps - 1) % stride, 0))


def _halves(count: int) -> tuple[int, int]:
    return count // 2, count - count // 2


def as_sequence(x: Tensor) -> tuple[Blueprint, Time, Axis]:
    """The parts of a `[time, batch, width]` tensor. A repeated vector becomes a sequence here."""
    x = x.settled()
    if not x.time and not x.axes[0] and (x.shape[0] == 1 or x.repeats(0)):
        x = x.over_time(0)
        inputs = graph_of(x.blueprint()).inputs.values()
        if x.shape[0] == 1 and not any(each.shape.sequence for each in inputs):
            raise UnsupportedError("it runs on one vector, which should be a step of a stream.")
    time, rows = x.time_along(0), x.axes[1]
    batched = [type(each) for each in rows] == [Batch] or (not rows and x.shape[1] == 1)
    if x.ndim != 3 or not time or not batched or x.axes[2]:
        if not x.trace.confirmed:  # The axes were misread, so any other refusal says more.
            x.trace.progress = -1
        raise UnsupportedError("its input's axes are not the batch, time and columns it needs.")
    x.trace.confirmed = True
    return x.blueprint(), time, rows


def recur(
    x: Tensor,
    cells: Sequence[Cell],
    first: Mapping[str, Value | None],
    lengths: Value | None = None,
    name: str | None = None,
    dropout: float = 0.0,
) -> tuple[Tensor, dict[str, Tensor]]:
    """From `[time, batch, inputs]`, the outputs likewise. States are `[cells, batch, width]`."""
    steps, time, rows = as_sequence(x)
    if lengths is not None and (constant(lengths, "lengths") != time.real).any():
        raise UnsupportedError("its lengths are not those of the sequence that it reads.")
    overruns = time.padded and lengths is None
    if overruns and cells[-1].backward:
        raise UnsupportedError(READS_PADDING)
    starts = [_start(x, steps, rows, first, position) for position in range(len(cells))]
    recurrence = Recurrence(x.trace.builder, steps, cells, starts, name, dropout=dropout)
    columns = x.trace.columns(recurrence.output).reshape(1, 1, -1)
    y = Tensor(x.trace, columns, ((time,), rows, ()), padding=None if lengths is None else 0)
    last = {}
    for key, width in cells[0].state.items():
        finals = (Final(recurrence, position, key) for position in range(len(cells)))
        entries = [x.trace.columns(Lost(READS_PADDING) if overruns else f, width) for f in finals]
        last[key] = Tensor(x.trace, np.stack(entries)[:, None], ((), rows, ()))
    return y, last


def _start(
    x: Tensor, steps: Blueprint, rows: Axis, first: Mapping[str, Value | None], position: int
) -> Start:
    start: dict[str, Final | Blueprint] = {}
    for key, state in first.items():
        if isinstance(state, Tensor):
            if state.axes != ((), rows, ()):
                raise UnsupportedError(f"its first {key} does not have one vector for each row.")
            entry = state.select(0, position).settled()
            sources = x.trace.sources(entry.columns)
            if isinstance(final := sources[0], Final) and np.array_equal(
                entry.columns.ravel(), x.trace.columns(final)
            ):
                start[key] = final
            elif not all(isinstance(source, Given) for source in sources):
                start[key] = entry.blueprint()
        elif state is not None and state[position].any():
            values = narrow(state[position], (rows, ())).ravel()
            anchor = stepwise.columns(0, 1)(pool("last")(steps))
            start[key] = x.trace.builder.dense(
                anchor, untrained(np.zeros((len(values), 1))), values, None
            )
    return start


def linear(x: Value, weight: Value, bias: Value | None, name: str | None = None) -> Tensor:
    """`weight` is `[width, inputs]`."""
    matrix = constant(weight, "weight")
    shift = None if bias is None else constant(bias, "bias")
    if not isinstance(x, Tensor) or matrix.ndim != 2:
        raise UnsupportedError("it is not the product of the data and one matrix.")
    return x.map(lambda each: x.trace.builder.dense(each, matrix, shift, name), -1)


def matmul(x: Value, other: Value) -> Tensor:
    """The product of two traced values, such as weights over time and the steps, is a sum."""
    if isinstance(x, Tensor) and isinstance(other, Tensor) and min(x.ndim, other.ndim) > 1:
        return summarise(
            combine("multiply", x.unsqueeze(-1), other.unsqueeze(-3)), "sum", [-2], False
        )
    weight = constant(other, "second factor")
    return (
        linear(x, weight[None], None).squeeze(-1) if weight.ndim == 1 else linear(x, weight.T, None)
    )


def softmax(kind: str, x: Tensor, axis: int) -> Tensor:
    """kind: "softmax" or "log_softmax"."""
    if not x.time_along(axis):
        return x.map(Function(kind), axis)
    shifted = combine("subtract", x, summarise(x, "max", [axis], True))
    powers = replace(shifted.map(Function("exp")), padding=0)
    total = summarise(powers, "sum", [axis], True)
    if kind == "softmax":
        return replace(combine("divide", powers, total), padding=0)
    return combine("subtract", shifted, total.map(Function("log")))


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    return x.map(Function("gelu" if approximate == "none" else "gelu_tanh"))


def clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    low = -math.inf if min is None else constant(min, "bound").item()
    high = math.inf if max is None else constant(max, "bound").item()
    norms = all(isinstance(source, Norm) for source in x.trace.sources(x.columns))
    if norms and low <= 1e-12 and high > 3e38:
        return x  # A guard against dividing by zero, which unit_norm has too.
    return x.map(Function("clip", (low, high)))
