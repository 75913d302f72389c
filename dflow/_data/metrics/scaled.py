"""The mean absolute scaled error."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array, as_real, each_series
from dflow._base.errors import OptionError, ShapeError
from dflow._data.metrics.errors import errors_of
from dflow._data.missing import with_nan
from dflow._data.pipelines.windows import Windows, index_of


@checks.public
def mase(
    predicted: Any, actual: Any, lengths: Any = None, *, history: Any, period: int = 1
) -> float:
    """The mean absolute error, in units of what repeating the past would have cost in `history`.

    Below 1 is better than repeating. Each column of each series has its own unit. One whose
    history is flat has none, and is left out with a warning. The rest is as for `mae`.

    history: the training windows, which give each series its own unit if `actual` is windows too.
        Or one series' earlier targets, `[time]` or `[time, width]`, with NaN for missing steps.
        Or a list with such an array for each row.
    period: how many steps back the repeated value lies, such as 24 for hourly data.

    >>> d.mase([7, 9], [8, 10], history=[0, 2, 4, 6])
    0.5
    """
    period = checks.count("mase: period", period)
    pairs, errors = errors_of("mase", predicted, actual, lengths)
    units, titles = _units(history, actual, period)
    if len(units) not in (1, len(predicted)):
        raise ShapeError(f"mase has {len(predicted)} rows, but {len(units)} histories.")
    widths = {len(unit) for unit in units}
    width = widths.pop()
    if widths or (width > 1 and np.shape(np.asarray(predicted[0]))[-1:] != (width,)):
        raise ShapeError(
            f"mase: history has width {width}, which is not the last axis of predicted. "
            "Give it the targets' columns, as [time, width]."
        )
    places = pairs.rows % len(units), pairs.places % width
    scales = np.array(units)[places]
    if (flat := np.isnan(scales)).any():
        found = zip(places[0][flat].tolist(), places[1][flat].tolist(), strict=True)
        where = list(dict.fromkeys(f"column {column}{titles[row]}" for row, column in found))
        fault = f"mase: history never changes over {period} steps in {', '.join(where[:5])}"
        fault += f" and {len(where) - 5:,} more" * (len(where) > 5)
        if flat.all():
            raise ShapeError(f"{fault}, so there is no unit to measure in. Use mae.")
        warnings.warn(
            f"{fault}, which has no unit and is left out.", stacklevel=checks.caller_level()
        )
    return float((abs(errors[~flat]) / scales[~flat]).mean())


def _units(history: Any, actual: Any, period: int) -> tuple[list[NDArray[np.float64]], list[str]]:
    """One for each row, or one for all; and what a message adds to say whose each is."""
    if isinstance(history, Windows):
        histories = index_of(history).histories(period)
        if not isinstance(actual, Windows) and len(histories) != 1:
            raise OptionError("mase: history has several series. Pass windows as actual too.")
        keys = actual.series.tolist() if isinstance(actual, Windows) else list(histories)
        if unknown := [key for key in keys if key not in histories]:
            raise ShapeError(f"mase: history has no window of the series {unknown[0]!r}.")
    else:
        histories = dict(enumerate(each_series(history)))
        keys = list(histories)
    titles = {key: f" of series {key!r}" * (len(histories) > 1) for key in keys}
    units = {
        key: _unit(f"mase: history{title}", histories[key], period) for key, title in titles.items()
    }
    return [units[key] for key in keys], [titles[key] for key in keys]


def _unit(subject: str, history: Any, period: int) -> NDArray[np.float64]:
    """NaN for a column that is flat, or flat but for rounding."""
    given = with_nan(as_array(subject, history))
    values = as_real(subject, given, np.float64)
    if values.ndim not in (1, 2) or len(values) <= period or np.isinf(values).any():
        raise ShapeError(
            f"{subject} expects finite [time] or [time, width] numbers, with more than {period} "
            f"steps, got shape {list(values.shape)}."
        )
    values = values.reshape(len(values), -1)
    changes = abs(values[period:] - values[:-period])
    rounding = (2**-22 if given.dtype == np.float32 else 1e-13) * abs(values[period:])
    counts = np.where((changes > rounding).any(axis=0), (~np.isnan(changes)).sum(axis=0), np.nan)
    return np.nansum(changes, axis=0) / counts  # type: ignore[no-any-return]
