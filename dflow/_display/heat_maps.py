"""The plots that colour a grid."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dflow import _checks as checks
from dflow._display.axes import as_numbers, axes_or_new, whole_ticks
from dflow._errors import ShapeError
from dflow._model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@checks.public
def plot_states(states: ArrayLike, *, axes: Axes | None = None) -> Axes:
    """One sequence's hidden states as a heat map, with time across and a row for each unit.

    states: `[time, width]`: one row of a layer's output, as `tap` gives it.
    axes: matplotlib's axes to draw on; by default, those of a new figure. They are returned.

    >>> model = d.init(pipe(d.sequence(3), d.gru(8), d.abbreviate(), d.dense(2)))
    >>> states = d.predict(d.tap(model, "gru"), np.ones((4, 20, 3)))["gru"]
    >>> d.plot_states(states[0]).images[0].get_array().shape
    (8, 20)
    """
    subject = "plot_states: states"
    fix = "Pass one sequence of a layer's output: predict(tap(model, 'lstm'), x)['lstm'][0]."
    if isinstance(states, Mapping | Model):
        raise checks.refuse(subject, "an array of [time, width]", states, fix)
    try:
        values = as_numbers(subject, states)
    except ShapeError as error:
        raise ShapeError(f"{error} {fix}") from None
    if values.ndim != 2 or not values.size:
        raise ShapeError(f"{subject} expects [time, width], got {list(values.shape)}. {fix}")
    known = values[np.isfinite(values)]
    reach, signed = abs(known).max(initial=0) or 1, (known < 0).any()
    axes = axes_or_new(axes, 9, 3.8)
    image = axes.imshow(
        values.T,
        cmap="RdBu_r" if signed else "Reds",
        vmin=-reach if signed else 0,
        vmax=reach,
        aspect="auto",
    )
    axes.figure.colorbar(image, ax=axes, pad=0.02)
    whole_ticks(axes.xaxis, axes.yaxis)
    axes.set(xlabel="step", ylabel="unit")
    return axes
