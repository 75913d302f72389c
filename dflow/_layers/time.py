"""The layers that summarise, make or reorder the time axis."""

from dflow._base import checks
from dflow._blueprint.layer import Layer, define


@checks.public
def abbreviate(*, name: str | None = None) -> Layer:
    """What a recurrent layer concluded: `[batch, time, width]` to `[batch, width]`.

    That is the last real step, but step 0 for the columns that ran backward. Columns keep their
    direction through dropout, activation, affine, columns and concat, and through elementwise
    arithmetic other than the sum, difference or product of two blueprints. A layer with
    `direction="sum"` has no such columns. A sequence of length 0 gives zeros.

    >>> pipe(d.sequence(12), d.lstm(64, direction="both"), d.abbreviate()).width
    128
    """
    return define("abbreviate", name)


@checks.public
def pool(kind: str, *, name: str | None = None) -> Layer:
    """The "mean", "max", "sum", "first" or "last" of the real steps: to `[batch, width]`.

    A sequence of length 0 gives zeros.

    >>> pipe(d.sequence(12), d.pool("max")).width
    12
    """
    return define("pool", name, kind=kind)


@checks.public
def repeat(steps: int, *, name: str | None = None) -> Layer:
    """The same vector at every step: `[batch, width]` to `[batch, steps, width]`.

    >>> pipe(d.vector(8), d.repeat(24), d.gru(16)).width
    16
    """
    return define("repeat", name, steps=steps)


@checks.public
def unflatten(steps: int, *, name: str | None = None) -> Layer:
    """A vector cut into equal steps: `[batch, steps * width]` to `[batch, steps, width]`.

    After `dense`, it forecasts a whole horizon at once.

    >>> model = d.init(pipe(d.vector(6), d.unflatten(3)))
    >>> d.predict(model, [[1, 2, 3, 4, 5, 6]]).tolist()
    [[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]]
    """
    return define("unflatten", name, steps=steps)


@checks.public
def reverse(*, name: str | None = None) -> Layer:
    """Each sequence's real steps, from last to first: `[batch, time, width]` to the same.

    >>> pipe(d.sequence(12), d.reverse()).width
    12
    """
    return define("reverse", name)
