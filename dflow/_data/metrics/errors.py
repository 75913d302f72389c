"""Metrics for numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array, as_real, each_series
from dflow._base.errors import OptionError, ShapeError
from dflow._data.metrics.pairs import Pairs, read_pairs
from dflow._data.missing import with_nan
from dflow._data.pipelines.windows import Windows, index_of


@checks.public
def mae(predicted: Any, actual: Any, lengths: Any = None) -> float:
    """The mean absolute error. Missing actual values count for nothing, in any metric.

    predicted: an array `[batch, ...]`, or a list of sequences, as `predict` gives.
    actual: the same shape, though a last axis of width 1 may be left out; or windows.
    lengths: of padded arrays.

    >>> d.mae([1, 2, 3], [2, 5, np.nan])
    2.0
    """
    return float(abs(_errors("mae", predicted, actual, lengths)[1]).mean())


@checks.public
def mse(predicted: Any, actual: Any, lengths: Any = None) -> float:
    """The mean squared error of `[batch, ...]` values. The arguments are as for `mae`.

    >>> d.mse([1, 2], [2, 5])
    5.0
    """
    return float(np.square(_errors("mse", predicted, actual, lengths)[1]).mean())


@checks.public
def rmse(predicted: Any, actual: Any, lengths: Any = None) -> float:
    """The root of the mean squared error of `[batch, ...]` values. The arguments are as for `mae`.

    >>> d.rmse([1, 2], [2, 9])
    5.0
    """
    return float(np.sqrt(np.square(_errors("rmse", predicted, actual, lengths)[1]).mean()))


@checks.public
def mase(
    predicted: Any, actual: Any, lengths: Any = None, *, history: Any, period: int = 1
) -> float:
    """The mean absolute error, in units of what repeating the past would have cost in `history`.

    Below 1 is better than repeating. Each column has its own unit. The rest is as for `mae`.

    history: the training windows, which give each series its own unit if `actual` is windows too.
        Or one series' earlier targets, `[time]` or `[time, width]`, with NaN for missing steps.
        Or a list with such an array for each row.
    period: how many steps back the repeated value lies, such as 24 for hourly data.

    >>> d.mase([7, 9], [8, 10], history=[0, 2, 4, 6])
    0.5
    """
    period = checks.count("mase: period", period)
    pairs, errors = _errors("mase", predicted, actual, lengths)
    units = _units(history, actual, period)
    if len(units) not in (1, len(predicted)):
        raise ShapeError(f"mase has {len(predicted)} rows, but {len(units)} histories.")
    widths = {len(unit) for unit in units}
    width = widths.pop()
    if widths or (width > 1 and np.shape(np.asarray(predicted[0]))[-1:] != (width,)):
        raise ShapeError(
            f"mase: history has width {width}, which is not the last axis of predicted. "
            "Give it the targets' columns, as [time, width]."
        )
    scales = np.array(units)[pairs.rows % len(units), pairs.places % width]
    return float((abs(errors) / scales).mean())


def _units(history: Any, actual: Any, period: int) -> list[NDArray[np.float64]]:
    """One for each row, or one for all."""
    if isinstance(history, Windows):
        histories = index_of(history).histories(period)
        if not isinstance(actual, Windows) and len(histories) != 1:
            raise OptionError("mase: history has several series. Pass windows as actual too.")
        keys = actual.series.tolist() if isinstance(actual, Windows) else list(histories)
        if unknown := [key for key in keys if key not in histories]:
            raise ShapeError(f"mase: history has no window of the series {unknown[0]!r}.")
        units = {key: _unit(histories[key], period) for key in set(keys)}
        return [units[key] for key in keys]
    return [_unit(each, period) for each in each_series(history)]


def _unit(history: Any, period: int) -> NDArray[np.float64]:
    subject = "mase: history"
    values = as_real(subject, with_nan(as_array(subject, history)), np.float64)
    if values.ndim not in (1, 2) or len(values) <= period or np.isinf(values).any():
        raise ShapeError(
            f"{subject} expects finite [time] or [time, width] numbers, with more than {period} "
            f"steps, got shape {list(values.shape)}."
        )
    changes = abs(values[period:] - values[:-period]).reshape(len(values) - period, -1)
    totals = np.nansum(changes, axis=0)
    if not totals.all():
        raise ShapeError(
            f"{subject} never changes over {period} steps in column {totals.argmin()}, so there is "
            "no unit to measure in. Use mae."
        )
    return totals / (~np.isnan(changes)).sum(axis=0)  # type: ignore[no-any-return]


@checks.public
def coverage(predicted: Any, actual: Any, lengths: Any = None) -> float:
    """The share of actual values from the lowest to the highest of their predicted quantiles.

    For the levels 0.1, 0.5 and 0.9 it should be near 0.8.

    predicted: `[..., levels]`, or `[..., targets * levels]` as with `quantile`.
    actual: `[...]` or `[..., targets]`.

    >>> d.coverage([[1, 2, 3], [1, 2, 3]], [2.5, 4])
    0.5
    """
    pairs = read_pairs("coverage", predicted, actual, lengths, several="quantiles")
    quantiles, true = pairs.numbers("coverage")
    return float(covered(quantiles, true).mean())


def covered(quantiles: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.bool_]:
    inside: NDArray[np.bool_] = (quantiles.min(-1) <= actual) & (actual <= quantiles.max(-1))
    return inside


def _errors(
    subject: str, predicted: Any, actual: Any, lengths: Any
) -> tuple[Pairs, NDArray[np.float64]]:
    fix = "Of quantiles, pass the median's column."
    pairs = read_pairs(subject, predicted, actual, lengths, fix=fix)
    said, true = pairs.numbers(subject)
    return pairs, said[:, 0] - true
