"""What works along the inner axes of a blueprint.

The nodes work on the last axis. Any other is moved there first, and then back.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from dflow._base import checks, memory
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import FUNCTIONS, Blueprint, node_of, single
from dflow._blueprint.kinds import KINDS, need_numbers
from dflow._blueprint.layer import Layer, attach, operate
from dflow._blueprint.node import title
from dflow._layers.arithmetic import operand

_NOT_AXES = "Rows and time are not axes: pool and scan work across time."


@checks.public
def reshape(shape: int | Sequence[int], *, name: str | None = None) -> Layer:
    """Gives the values of each row or step another shape: `[batch, time, 6]` to `[..., 2, 3]`.

    One size may be -1, which stands for whatever is left.

    >>> pipe(d.sequence(6), d.reshape((2, -1))).shape
    (2, 3)
    """
    given = shape if isinstance(shape, tuple | list) else [shape]
    sizes = [checks.count("reshape: each size", size, least=-1) for size in given]
    if not sizes or 0 in sizes or sizes.count(-1) > 1:
        raise checks.refuse("reshape: shape", "sizes above 0, of which one may be -1", shape)
    return Layer(f"reshape({sizes})", partial(_reshape, sizes), name)


def _reshape(sizes: list[int], blueprint: Blueprint, name: str | None) -> Blueprint:
    subject = title("reshape", name)
    dims = _dims(subject, blueprint)
    rest, left_over = divmod(math.prod(dims), abs(math.prod(sizes)))
    if -1 in sizes and left_over:
        raise ShapeError(f"{subject} cannot turn the shape {list(dims)} into {sizes}.")
    shape = [rest if size == -1 else size for size in sizes]
    return attach("reshape", KINDS["reshape"].checked({"shape": shape}), [blueprint], name)


def _dims(subject: str, x: Blueprint) -> tuple[int, ...]:
    shape = single(x, subject).shape
    need_numbers(subject, shape)
    return shape.dims


def _shaped(x: Blueprint, dims: Iterable[int]) -> Blueprint:
    shape = tuple(dims) or (1,)
    return x if shape == x.shape else operate("reshape", x, shape=shape)


def _transposed(x: Blueprint, axes: Sequence[int]) -> Blueprint:
    return x if list(axes) == sorted(axes) else operate("transpose", x, axes=axes)


def _axis(subject: str, axis: Any, x: Blueprint, more: int = 0) -> int:
    """A caller's negative axis, as a position among the inner axes and `more` new ones."""
    rank = len(_dims(subject, x)) + more
    if not isinstance(axis, Integral) or isinstance(axis, bool) or not -rank <= int(axis) < 0:
        choices = "axis=-1" if rank == 1 else f"an axis from -{rank} to -1"
        error = ShapeError if isinstance(axis, Integral) and int(axis) < 0 else OptionError
        got = "no axis" if axis is None else f"axis={axis!r}"
        raise error(f"{subject} of {node_of(x).shape} needs {choices}, got {got}. {_NOT_AXES}")
    return rank + int(axis)


def _reduction(function: str) -> Callable[..., Blueprint]:
    def reduce(a: Blueprint, axis: Any = None, *, keepdims: bool = False) -> Blueprint:
        given = axis if isinstance(axis, tuple) and axis else [axis]
        axes, dims = sorted(_axis(function, each, a) for each in given), a.shape
        if len(set(axes)) < len(axes):
            raise checks.refuse(f"{function}: axis", "axes that differ", axis)
        keepdims = checks.flag(f"{function}: keepdims", keepdims)
        if axes == [len(dims) - 1]:
            return operate("reduce", a, function=function, keepdims=keepdims or len(dims) == 1)
        others = [at for at in range(len(dims)) if at not in axes]
        kept, count = [dims[at] for at in others], math.prod(dims[at] for at in axes)
        result = reduce(_shaped(_transposed(a, others + axes), [*kept, count]), -1)
        ones = [1 if at in axes else size for at, size in enumerate(dims)]
        return _shaped(result, ones if keepdims else kept)

    return reduce


def _swapaxes(a: Blueprint, axis1: Any, axis2: Any) -> Blueprint:
    one, other = _axis("swapaxes", axis1, a), _axis("swapaxes", axis2, a)
    swaps = {one: other, other: one}
    return _transposed(a, [swaps.get(at, at) for at in range(len(a.shape))])


def _along(kind: str, x: Blueprint, axis: Any) -> Blueprint:
    _axis(kind, axis, x)
    return _swapaxes(operate(kind, _swapaxes(x, axis, -1)), axis, -1)


def _parts(subject: str, arrays: Any) -> list[Blueprint]:
    if not isinstance(arrays, list | tuple):
        raise checks.refuse(f"{subject}'s first argument", "a list of blueprints", arrays)
    return [operand(subject, each) for each in arrays]


def _need_alike(subject: str, parts: Sequence[Blueprint], but: int | None) -> None:
    shapes = {tuple(0 if at == but else n for at, n in enumerate(_dims(subject, x))) for x in parts}
    if len(shapes) > 1:
        expected = "equal shapes" if but is None else "shapes that differ along its axis alone"
        got = " and ".join(str(node_of(part).shape) for part in parts)
        raise ShapeError(f"{subject} expects {expected}, got {got}.")


def _concatenate(arrays: Any, axis: Any = None) -> Blueprint:
    parts = _parts("concatenate", arrays)
    at = _axis("concatenate", axis, max(parts, key=lambda x: len(_dims("concatenate", x))))
    _need_alike("concatenate", parts, at)
    dims, size = parts[0].shape, sum(part.shape[at] for part in parts)
    joined = operate("concat", *(_shaped(x, [*dims[:at], math.prod(x.shape[at:])]) for x in parts))
    return _shaped(joined, [*dims[:at], size, *dims[at + 1 :]])


def _stack(arrays: Any, axis: Any = None) -> Blueprint:
    parts = _parts("stack", arrays)
    _need_alike("stack", parts, None)
    at, dims = _axis("stack", axis, parts[0], more=1), parts[0].shape
    joined = operate("concat", *(_shaped(x, [*dims[:at], math.prod(dims[at:])]) for x in parts))
    return _shaped(joined, [*dims[:at], len(parts), *dims[at:]])


def _index(x: Blueprint, index: Any) -> Blueprint:
    dims, items = _dims("Indexing", x), index if isinstance(index, tuple) else (index,)
    if not items or items[0] is not Ellipsis:
        raise OptionError(f"A blueprint's index starts with ..., as in x[..., 2:5]. {_NOT_AXES}")
    if any(isinstance(item, Blueprint) for item in items):
        raise OptionError("An index cannot depend on the data. To choose by value, use np.where.")
    # An index of the last axis alone leaves the others as they are.
    leading = dims[:-1] if len(items) == 2 and isinstance(items[1], slice | Integral) else ()
    indexed = dims[len(leading) :]
    memory.need(8 * math.prod(indexed))
    try:
        picked = np.arange(math.prod(indexed)).reshape(indexed)[items]
    except (IndexError, TypeError, ValueError) as error:
        raise ShapeError(f"Cannot index the inner axes of {node_of(x).shape}: {error}.") from None
    if not picked.size:
        raise ShapeError(f"The index {list(items[1:])} takes nothing from {node_of(x).shape}.")
    columns = picked.ravel()
    if (np.diff(columns) != 1).any():
        x = operate("take", _shaped(x, [*leading, math.prod(indexed)]), columns=columns.tolist())
    elif len(columns) < math.prod(indexed):
        flat = _shaped(x, [*leading, math.prod(indexed)])
        x = operate("columns", flat, start=columns[0], stop=columns[-1] + 1)
    return _shaped(x, [*leading, *picked.shape])


FUNCTIONS.update(
    {name: _reduction(name) for name in ("sum", "mean", "max", "min")},
    amax=_reduction("max"),
    amin=_reduction("min"),
    cumsum=lambda a, axis=None: _along("cumsum", a, axis),
    sort=lambda a, axis=-1: _along("sort", a, axis),
    swapaxes=_swapaxes,
    concatenate=_concatenate,
    stack=_stack,
    __getitem__=_index,
)
