"""Operations on several values, each a tensor or a constant."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import FUNCTIONS, Blueprint, node_of
from dflow._exchange.building.builder import Array
from dflow._exchange.tracing.tensor import Axis, Tensor, Time, describe
from dflow._exchange.tracing.trace import Norm
from dflow._layers.time import pool

Value = Tensor | Array


def narrow(array: Array, axes: Sequence[Axis]) -> Array:
    """Constants or columns that are the same for every row and real step, with size 1 there."""
    array = np.reshape(array, (1,) * (len(axes) - np.ndim(array)) + np.shape(array))
    for position, axis in enumerate(axes):
        if axis:
            count = axis[0].real if isinstance(axis[0], Time) and len(axis) == 1 else None
            real, array = array.swapaxes(0, position)[:count], array.take([0], position)
            if (real != array.swapaxes(0, position)).any():
                raise UnsupportedError(f"it uses values that differ along {describe(axis)}.")
    return array


def _aligned(tensors: Sequence[Tensor], rank: int = 0) -> list[Tensor]:
    """The tensors with the same batch and time axes, and at the same step."""
    steps = {each.step for each in tensors if each.step}
    if len(steps) > 1 or any(each.time for each in tensors):
        tensors, steps = [each.settled() for each in tensors], set()
    tensors = [each.with_rank(max(rank, *(other.ndim for other in tensors))) for each in tensors]
    axes = []
    for candidates in zip(*(each.axes for each in tensors), strict=True):
        free = set(candidates) - {()}
        if len(free) > 1:
            raise UnsupportedError("it joins values whose rows or steps do not line up.")
        axes.append(free.pop() if free else ())
    if sum(map(len, axes)) > len({type(each) for axis in axes for each in axis}):
        raise UnsupportedError("it pairs each row or step with every other.")
    step = steps.pop() if steps else None
    return [
        replace(each, columns=narrow(each.columns, axes), axes=tuple(axes), step=step)
        for each in tensors
    ]


def concat(values: Sequence[Value], axis: int) -> Tensor:
    tensors = [each for each in values if isinstance(each, Tensor)]
    if any(np.size(each) for each in values if not isinstance(each, Tensor)):
        raise UnsupportedError("it joins a constant to the data.")
    first = tensors[0]
    if len(tensors) == 1:
        return first
    if first.step and first.shape[axis] == 1 and all(_same(first, each) for each in tensors):
        time, _ = first.step
        if [each.step for each in tensors] == [(time, step) for step in range(time.size)]:
            return replace(first.with_axis(axis, (time,)), step=None)
    for each in tensors:
        if each.axes[axis]:
            raise UnsupportedError(f"it joins along {describe(each.axes[axis])}, not the columns.")
    tensors = _aligned(tensors)
    paddings = {each.padding for each in tensors}
    columns = np.concatenate([each.columns for each in tensors], axis)
    return replace(tensors[0], columns=columns, padding=None if paddings - {0} else 0)


def _same(left: Tensor, right: Tensor) -> bool:
    return np.array_equal(left.columns, right.columns)


def combine(kind: str, left: Value | float, right: Value | float) -> Tensor:
    """One of NumPy's functions of two values, with its broadcasting."""
    if not isinstance(left, Tensor) and not isinstance(right, Tensor):
        return getattr(np, kind)(left, right)  # type: ignore[no-any-return]
    shape = np.broadcast_shapes(np.shape(left), np.shape(right))
    left, right = (x.without_repeats() if isinstance(x, Tensor) else x for x in (left, right))
    if isinstance(left, Tensor) and isinstance(right, Tensor):
        zeroed = kind == "multiply" and 0 in (left.padding, right.padding)
        result = replace(_join(kind, *_aligned([left, right])), padding=0 if zeroed else None)
    elif isinstance(left, Tensor):
        result = _with_constant(kind, left, np.asanyarray(right))
    else:
        assert isinstance(right, Tensor)
        if kind == "subtract":
            kind, right = "add", _with_constant("multiply", right, np.array(-1))
        result = _with_constant(kind, right, np.asanyarray(left), leads=True)
    return result.expand(shape)


def _join(kind: str, left: Tensor, right: Tensor) -> Tensor:
    if kind == "divide" and left.trace.sources(right.columns) == [Norm(node_of(left.blueprint()))]:
        return left.map(left.trace.builder.unit_norm)
    shape = np.broadcast_shapes(left.shape, right.shape)
    parts = [each if each.columns.size == 1 else each.expand(shape) for each in (left, right)]
    return left.expand(shape).holding(getattr(np, kind)(*(part.blueprint() for part in parts)))


def _with_constant(kind: str, x: Tensor, constant: Array, leads: bool = False) -> Tensor:
    x = x.with_rank(constant.ndim)
    values = narrow(constant, x.axes).astype(np.float64)
    x = x.expand(values.shape)
    values, source = np.broadcast_to(values, x.columns.shape, subok=True).ravel(), x.blueprint()
    affine = partial(x.trace.builder.affine, source)
    if kind in ("add", "subtract"):
        return x.holding(affine(1, values if kind == "add" else -values))
    if kind == "multiply":
        zeroed = x.padding == 0 or _is_mask(constant, x)
        return replace(x.holding(affine(values, 0)), padding=0 if zeroed else None)
    if leads and kind not in ("maximum", "minimum"):
        return x.holding(getattr(np, kind)(np.asarray(values), source))
    if kind != "divide":
        return x.holding(getattr(np, kind)(source, np.asarray(values)))
    if (values == x.trace.sums.get(node_of(source))).all():
        return x.holding(pool("mean")(Blueprint(node_of(source).inputs[0])))
    with np.errstate(divide="raise"):
        return x.holding(affine(1 / values, 0))


def _is_mask(constant: Array, x: Tensor) -> bool:
    """Whether the constant runs along time, and is zero wherever there is padding."""
    for axis in range(-np.ndim(constant), 0):
        if (time := x.time_along(axis)) and constant.shape[axis] == time.size:
            return not constant.swapaxes(0, axis)[time.real :].any()
    return False


def where(condition: Value, chosen: Value, other: Value) -> Tensor:
    """A constant condition must be the same for all real steps, as a mask is."""
    if isinstance(condition, Tensor):
        return _choose(condition, chosen, other)
    if not isinstance(chosen, Tensor) or not condition.flat[0]:
        condition, chosen, other = np.logical_not(condition), other, chosen
    if isinstance(chosen, Tensor):
        chosen = chosen.expand(np.broadcast_shapes(condition.shape, other.shape))
    if not isinstance(chosen, Tensor) or not narrow(condition, chosen.axes).all():
        raise UnsupportedError("it replaces some of the data by a constant.")
    filled = not isinstance(other, Tensor) and np.unique(other).size == 1
    if filled and _is_mask(condition, chosen):
        return replace(chosen, padding=float(np.ravel(other)[0]))  # type: ignore[arg-type]
    return replace(chosen, padding=None)


def _choose(*given: Value) -> Tensor:
    shape = np.broadcast_shapes(*map(np.shape, given))
    tensors = _aligned([each for each in given if isinstance(each, Tensor)], len(shape))
    result, supply = tensors[0].expand(shape), iter(tensors)
    operands = (
        next(supply).expand(shape).blueprint()
        if isinstance(each, Tensor)
        else np.broadcast_to(narrow(each, result.axes), result.columns.shape).astype(float).ravel()
        for each in given
    )
    return result.holding(FUNCTIONS["where"](*operands))


def gather(x: Tensor, axis: int, indices: Array) -> Tensor:
    """`indices` has the result's shape, and must be the same along every other axis."""
    lines = np.moveaxis(indices, axis, -1).reshape(-1, indices.shape[axis])
    if (lines != lines[0]).any():
        raise UnsupportedError("it picks other positions for each row or column.")
    return x.take(axis, lines[0], by_length=True)
