"""What counts as a missing value: NaN, None, and pandas' NA and NaT."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def are_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    result: NDArray[np.bool_]
    if values.dtype.kind in "fMm":
        result = np.isnan(values)
    elif values.dtype == object:
        result = np.fromiter(map(_is_missing, values.flat), bool).reshape(values.shape)
    else:
        result = np.zeros(values.shape, bool)
    return result


def with_nan(values: NDArray[Any]) -> NDArray[Any]:
    """The array, with every missing value spelled NaN."""
    return np.where(are_missing(values), np.nan, values) if values.dtype == object else values


def _is_missing(item: object) -> bool:
    if isinstance(item, float | np.floating):
        return bool(np.isnan(item))
    return item is None or type(item).__name__ in ("NAType", "NaTType")
