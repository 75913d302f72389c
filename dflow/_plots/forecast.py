"""The plot of a forecast."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dflow._base import checks
from dflow._base.arrays import as_array
from dflow._base.errors import ShapeError
from dflow._base.extras import optional
from dflow._plots.axes import as_numbers, axes_or_new, whole_ticks
from dflow._running.objective.losses import Loss, quantile

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@checks.public
def plot_forecast(
    forecast: ArrayLike,
    *,
    levels: Iterable[float] | Loss | None = None,
    past: ArrayLike | None = None,
    actual: ArrayLike | None = None,
    times: ArrayLike | None = None,
    axes: Axes | None = None,
) -> Axes:
    """One window's forecast of one series, with a band between each pair of its quantiles.

    forecast: `[horizon]`, or `[horizon, levels]` with a column for each quantile.
    levels: those quantiles, or the `quantile` loss that has them. The median is the line.
    past: the `[steps]` before the forecast. Here and in `actual`, NaN leaves a gap.
    actual: what happened, `[horizon]`.
    times: dates or numbers, `[steps + horizon]`, or `[horizon]` to run back at their shortest gap
        through the past. By default, the forecast starts at 1.
    axes: matplotlib's axes to draw on; by default, those of a new figure. They are returned.

    >>> forecast = [[3, 4, 5], [3, 5, 7]]
    >>> axes = d.plot_forecast(forecast, levels=[0.1, 0.5, 0.9], past=[1, 2, 3], actual=[4, 6])
    >>> axes.get_legend_handles_labels()[1]
    ['past', 'actual', 'forecast', '10% to 90%']
    """
    columns = _quantiles(forecast, levels)
    ordered = sorted(columns)
    horizon = len(columns[ordered[0]])
    before = np.empty(0) if past is None else _series("past", past)
    after = None if actual is None else _series("actual", actual)
    if after is not None and len(after) != horizon:
        raise ShapeError(
            f"plot_forecast: actual expects the forecast's {horizon} steps, got {len(after)}. "
            "Fill those that are not known with NaN."
        )
    moments = _times(times, len(before), horizon)
    ahead = moments[len(before) :]
    axes = axes_or_new(axes, 9, 3.8)
    if len(before):
        _line(axes, moments[: len(before)], before, color="grey", label="past")
    if after is not None:
        ink = axes.xaxis.label.get_color()  # It follows a dark style.
        _line(axes, ahead, after, color=ink, label="actual", zorder=3)
    middle = 0.5 if 0.5 in columns else ordered[len(ordered) // 2] if len(ordered) % 2 else None
    colour = "C0"
    if middle is not None:
        label = "forecast" if middle == 0.5 else f"forecast, {_percent(middle)}"
        colour = _line(axes, ahead, columns[middle], label=label, linewidth=2).get_color()
    for depth in range(len(ordered) // 2):
        low, high = ordered[depth], ordered[-1 - depth]
        # A band of one step has no area, so it is a bar.
        band: Any = axes.fill_between if horizon > 1 else axes.vlines
        band(
            ahead,
            columns[low],
            columns[high],
            color=colour,
            alpha=0.25 + 0.3 * depth / len(ordered),
            linewidth=0 if horizon > 1 else 8,
            label=f"{_percent(low)} to {_percent(high)}",
        )
    if times is None:
        whole_ticks(axes.xaxis)
        axes.set_xlabel("steps ahead")
    elif moments.dtype.kind in "MO":
        dates, zone = optional("matplotlib.dates", "plots"), getattr(moments[0], "tzinfo", None)
        ticks = axes.xaxis.get_major_locator()
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks, zone))
    axes.legend(fontsize="small", loc="best")
    return axes


def _quantiles(forecast: object, levels: Iterable[float] | Loss | None) -> dict[float, Any]:
    """The forecast's columns by level. A plain forecast counts as a median."""
    if levels is None:
        return {0.5: _series("forecast", forecast, "If its columns are quantiles, pass levels=. ")}
    given = (levels if isinstance(levels, Loss) else quantile(levels)).levels
    values = as_numbers("plot_forecast: forecast", forecast)
    values = values[:, None] if values.ndim == len(given) == 1 else values
    if values.ndim != 2 or values.shape[1] != len(given) or not values.size:
        raise ShapeError(
            f"plot_forecast: forecast expects [horizon, {len(given)}], a column for each level, "
            f"got {list(values.shape)}. Pass one window of one series, such as forecasts[0]."
        )
    return dict(zip(given, values.T, strict=True))


def _series(name: str, data: object, fix: str = "") -> NDArray[Any]:
    values = as_numbers(f"plot_forecast: {name}", data)
    if not values.size or not values.ndim or values.shape[1:] not in ((), (1,)):
        raise ShapeError(
            f"plot_forecast: {name} expects [steps], got {list(values.shape)}. {fix}"
            "Pass one window of one series."
        )
    return values.ravel()


def _times(times: object, steps: int, horizon: int) -> NDArray[Any]:
    if times is None:
        return np.arange(1 - steps, 1 + horizon)
    moments = as_array("plot_forecast: times", times)
    only_ahead = steps > 0 and horizon > 1 and moments.shape == (horizon,)
    if moments.shape != (steps + horizon,) and not only_ahead:
        raise ShapeError(
            f"plot_forecast: times expects [{steps + horizon}], for {steps} past steps and "
            f"{horizon} ahead, got {list(moments.shape)}."
        )
    if moments.dtype.kind not in "iufM":
        for each in moments.tolist():
            if not isinstance(each, datetime.date):
                fix = "Convert them with np.array(times, 'datetime64[s]')."
                raise checks.refuse("plot_forecast: each of times", "a date or a number", each, fix)
    if only_ahead:
        gap = np.diff(moments).min()
        return np.array([*(moments[0] - back * gap for back in range(steps, 0, -1)), *moments])
    return moments


def _line(axes: Axes, x: NDArray[Any], y: NDArray[Any], **style: Any) -> Any:
    """A line with a dot on each value that has no neighbour, which would not show otherwise."""
    known = np.pad(np.isfinite(y), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    return axes.plot(x, y, marker="." if alone.any() else "", markevery=list(alone), **style)[0]


def _percent(level: float) -> str:
    return f"{100 * level:.4g}%"
