"""The layers that summarise, make or reorder the time axis."""

from functools import partial

import numpy as np

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.layer import Layer, define, need_sequence
from dflow._blueprint.node import Outline, Shape

POOLS = ("mean", "max", "sum", "first", "last")


@checks.public
def abbreviate(*, name: str | None = None) -> Layer:
    """What a recurrent layer concluded: `[batch, time, width]` to `[batch, width]`.

    That is the last real step, but step 0 for the columns that ran backward. Columns keep their
    direction through dropout, activation, affine, columns and concat only. A layer with
    `direction="sum"` has no such columns. A sequence of length 0 gives zeros.

    >>> pipe(d.sequence(12), d.lstm(64, direction="both"), d.abbreviate()).width
    128
    """
    return define("abbreviate", name, _summary)


@checks.public
def pool(kind: str, *, name: str | None = None) -> Layer:
    """The "mean", "max", "sum", "first" or "last" of the real steps: to `[batch, width]`.

    A sequence of length 0 gives zeros.

    >>> pipe(d.sequence(12), d.pool("max")).width
    12
    """
    return define("pool", name, _summary, kind=checks.choice("pool: kind", kind, POOLS))


def _summary(subject: str, x: Shape, kind: str = "last") -> Outline:
    need_sequence(subject, x)
    needs_whole = None if kind == "last" else "summarises the whole sequence"
    return Outline(Shape(False, x.width), needs_whole=needs_whole)


@checks.public
def repeat(steps: int, *, name: str | None = None) -> Layer:
    """The same vector at every step: `[batch, width]` to `[batch, steps, width]`.

    >>> pipe(d.vector(8), d.repeat(24), d.gru(16)).width
    16
    """
    return define("repeat", name, _repeat, steps=checks.count("repeat: steps", steps))


def _repeat(subject: str, x: Shape, steps: int) -> Outline:
    return _own_axis(subject, x, steps, x.width)


@checks.public
def unflatten(steps: int, *, name: str | None = None) -> Layer:
    """A vector cut into equal steps: `[batch, steps * width]` to `[batch, steps, width]`.

    After `dense`, it forecasts a whole horizon at once.

    >>> model = d.init(pipe(d.vector(6), d.unflatten(3)))
    >>> d.predict(model, [[1, 2, 3, 4, 5, 6]]).tolist()
    [[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]]
    """
    return define("unflatten", name, _unflatten, steps=checks.count("unflatten: steps", steps))


def _unflatten(subject: str, x: Shape, steps: int) -> Outline:
    if x.width % steps and not x.sequence:
        raise ShapeError(
            f"{subject} expects a width that is a multiple of {steps}, got {x.width}. "
            f"Put dense({steps} * width) before it."
        )
    return _own_axis(subject, x, steps, x.width // steps)


def _own_axis(subject: str, x: Shape, steps: int, width: int) -> Outline:
    if x.sequence:
        raise ShapeError(
            f"{subject} expects a vector [batch, width], got a sequence {x}. "
            "Put abbreviate() or pool() before it."
        )
    lengths = partial(np.full_like, fill_value=steps)
    return Outline(Shape(True, width), lengths=lengths, needs_whole="makes its own time axis")


@checks.public
def reverse(*, name: str | None = None) -> Layer:
    """Each sequence's real steps, from last to first: `[batch, time, width]` to the same.

    >>> pipe(d.sequence(12), d.reverse()).width
    12
    """
    return define("reverse", name, _reverse)


def _reverse(subject: str, x: Shape) -> Outline:
    need_sequence(subject, x)
    return Outline(x, needs_whole="runs backward in time")
