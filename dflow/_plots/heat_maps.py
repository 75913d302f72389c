"""The plots that colour a grid."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._base.extras import optional
from dflow._data.metrics.confusion import ConfusionMatrix
from dflow._model.model import Model
from dflow._plots.axes import as_label, as_numbers, axes_or_new, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


# Up to this many classes, each cell has room for its count, and then each class for its name.
_MOST_COUNTED, _MOST_NAMED = 24, 80


@checks.public
def plot_confusion(matrix: ConfusionMatrix, *, axes: Axes | None = None) -> Axes:
    """A confusion matrix, each cell coloured by its share of the row, so that rare classes show.

    matrix: what `confusion_matrix` gives: `[classes, classes]` counts, a row for each actual class.
    axes: matplotlib's axes to draw on; by default, those of a new figure. They are returned.

    >>> axes = d.plot_confusion(d.confusion_matrix(["a", "a", "b"], ["a", "b", "b"]))
    >>> axes.images[0].get_array().tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    fix = "Pass confusion_matrix(predicted, actual)."
    counts = checks.instance("plot_confusion: matrix", matrix, ConfusionMatrix, fix).counts
    if not (classes := len(counts)):
        raise ShapeError("plot_confusion: the matrix has no classes.")
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [as_label(label) for label in matrix.labels]
    longest = max(map(len, names))
    side = min(3 + 0.3 * classes, 9.5) + 0.06 * longest
    axes = axes_or_new(axes, side + 1, side)
    # Mistakes are small shares, which a linear scale would leave white.
    scale = optional("matplotlib.colors", "plots").PowerNorm(0.5, vmin=0, vmax=1)
    image = axes.imshow(shares, cmap="Blues", norm=scale)
    bar = axes.inset_axes((1.03, 0, 0.03, 1))
    axes.figure.colorbar(image, cax=bar, label="share of the actual class")
    # The side of a cell in points, which a caller's axes may make small.
    cell = min(axes.bbox.size) * 72 / axes.figure.dpi / classes
    ticks = range(0, classes, -(-classes // _MOST_NAMED))
    size = min(10, 0.9 * cell * ticks.step)
    axes.set_xticks(ticks, names[:: ticks.step], fontsize=size)
    axes.set_yticks(ticks, names[:: ticks.step], fontsize=size)
    if 0.65 * size * longest > cell * ticks.step:
        for label in axes.get_xticklabels():
            label.set_rotation(90 * (len(label.get_text().lstrip("\\")) > 1))
    axes.set(xlabel="predicted", ylabel="actual")
    if classes <= _MOST_COUNTED:
        size = min(10, 1.4 * cell / max(2, len(str(counts.max()))))
        for row, column in np.argwhere(counts):
            ink = "white" if shares[row, column] > 0.4 else "black"
            count = str(counts[row, column])
            axes.text(column, row, count, color=ink, fontsize=size, ha="center", va="center")
    return axes


@checks.public
def plot_attention(
    weights: ArrayLike,
    *,
    queries: Iterable[object] | None = None,
    keys: Iterable[object] | None = None,
    axes: Axes | None = None,
) -> Axes:
    """One row's attention as a heat map, with the keys across and the queries down.

    weights: `[queries, keys]`, or `[heads, queries, keys]` for the mean over the heads: one row of
        what `attention_weights` gives.
    queries, keys: a name for each step, such as its word.
    axes: matplotlib's axes to draw on; by default, those of a new figure. They are returned.

    >>> axes = d.plot_attention([[0.9, 0.1], [0.2, 0.8]], queries=["AY", "S"], keys=["i", "ce"])
    >>> [label.get_text() for label in axes.get_xticklabels()]
    ['i', 'ce']
    """
    subject, fix = "plot_attention: weights", "Pass one row: attention_weights(model, x)[0]."
    try:
        values = as_numbers(subject, weights)
    except ShapeError as error:
        raise ShapeError(f"{error} {fix}") from None
    if values.ndim not in (2, 3) or not values.size:
        raise ShapeError(f"{subject} expects [queries, keys], got {list(values.shape)}. {fix}")
    values = values.mean(axis=0) if values.ndim == 3 else values
    names = [
        _step_names(f"plot_attention: {option}", given, count)
        for option, given, count in zip(
            ("queries", "keys"), (queries, keys), values.shape, strict=True
        )
    ]
    axes = axes_or_new(axes, 6.5, 5)
    image = axes.imshow(values, cmap="Blues", vmin=0, aspect="auto")
    axes.figure.colorbar(image, ax=axes, pad=0.02, label="weight")
    whole_ticks(axes.xaxis, axes.yaxis)
    for axis, steps in zip((axes.yaxis, axes.xaxis), names, strict=True):
        if steps:
            ticks = range(0, len(steps), -(-len(steps) // _MOST_NAMED))
            turned = axis is axes.xaxis and max(map(len, steps)) > 2
            axis.set_ticks(ticks, steps[:: ticks.step], rotation=90 * turned)
    axes.set(xlabel="key", ylabel="query")
    return axes


def _step_names(subject: str, given: Iterable[object] | None, count: int) -> list[str]:
    if given is None:
        return []
    names = list(given) if isinstance(given, str) else checks.items(subject, given, "names")
    if len(names) != count:
        raise ShapeError(f"{subject} expects a name for each of {count} steps, got {len(names)}.")
    return [as_label(name) for name in names]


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
