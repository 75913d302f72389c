"""Lines predictions up with actual values. Nothing is broadcast."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array, as_real
from dflow._base.errors import ShapeError
from dflow._data import reading
from dflow._data.missing import are_missing
from dflow._data.pipelines.windows import Windows


@dataclass(frozen=True)
class Pairs:
    """The actual values that count, each with its predictions and its place in the batch."""

    predicted: NDArray[Any]  # [count, predictions for each]
    actual: NDArray[Any]
    rows: NDArray[np.intp]
    places: NDArray[np.intp]  # Within the row, flattened.

    def numbers(self, subject: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return self.finite(f"{subject}: predicted", self.predicted), self.finite(
            f"{subject}: actual", self.actual
        )

    def finite(self, subject: str, given: NDArray[Any]) -> NDArray[np.float64]:
        values = as_real(subject, given, np.float64, lambda at: f"row {self.rows[at]}")
        if len(faults := np.argwhere(~np.isfinite(values))):
            raise ShapeError(
                f"{subject} expects finite numbers, got {values[tuple(faults[0])]} in row "
                f"{self.rows[faults[0, 0]]}."
            )
        return values


def read_pairs(
    subject: str,
    predicted: Any,
    actual: Any,
    lengths: Any,
    *,
    several: str = "",
    ignore: object = None,
    fix: str = "",
) -> Pairs:
    """`several` names what the last axis of `predicted` holds, if it has many for each value."""
    actual = actual.y if isinstance(actual, Windows) else actual
    left, right = _rows(f"{subject}: predicted", predicted), _rows(f"{subject}: actual", actual)
    if len(left) != len(right):
        raise ShapeError(
            f"{subject} has {len(left)} rows of predicted, but {len(right)} of actual."
        )
    if lengths is not None:
        lengths = reading.read_lengths("lengths", lengths)
        left, right = (_real_steps(subject, rows, lengths) for rows in (left, right))
    if isinstance(left, list) or isinstance(right, list):
        parts = [
            _aligned(f"{subject}, in row {row},", np.asarray(said), np.asarray(true), several, fix)
            for row, (said, true) in enumerate(zip(left, right, strict=True))
        ]
        sizes = np.array([len(part[1]) for part in parts], np.intp)
        parts = [part for part in parts if len(part[1])] or [(np.empty((0, 1)), np.empty(0))]
        if len({part[0].shape[1] for part in parts}) > 1:
            raise ShapeError(f"{subject} expects as many {several} in every row of predicted.")
        left, right = (np.concatenate(side) for side in zip(*parts, strict=True))
    else:
        sizes = np.full(len(right), right[:1].size)
        left, right = _aligned(subject, left, right, several, fix)
    kept = ~are_missing(right)
    if ignore is not None:
        kept[kept] = right[kept] != ignore
    if not kept.any():
        raise ShapeError(f"{subject} has nothing to measure: no actual value is there to count.")
    rows = np.repeat(np.arange(len(sizes)), sizes)
    places = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[rows]
    return Pairs(left[kept], right[kept], rows[kept], places[kept])


def _rows(subject: str, data: Any) -> Any:
    """A list with an array for each sequence, or else one array."""
    if isinstance(data, dict) or np.isscalar(data) or not np.iterable(data):
        fix = "Pass one output at a time." if isinstance(data, dict) else ""
        raise checks.refuse(subject, "an array or a list", data, fix)
    if not isinstance(data, list | tuple):
        data = as_array(subject, data)
        if data.dtype != object or data.ndim != 1:
            return data
    if any(isinstance(each, list | tuple | np.ndarray) for each in data):
        return [as_array(subject, each) for each in data]
    return as_array(subject, data)


def _real_steps(subject: str, rows: Any, lengths: NDArray[Any]) -> list[Any]:
    steps = [len(row) if np.ndim(row) else -1 for row in rows]
    if len(steps) != len(lengths) or ((lengths < 0) | (lengths > steps)).any():
        raise ShapeError(
            f"{subject} expects sequences, with a length for each that is within its steps, got "
            f"the lengths {checks.describe(lengths.tolist())} for {len(steps)} rows."
        )
    return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def _aligned(
    subject: str, predicted: NDArray[Any], actual: NDArray[Any], several: str, fix: str
) -> tuple[NDArray[Any], NDArray[Any]]:
    """`[count, predictions for each]` and `[count]`."""
    if not predicted.size and not actual.size:
        return np.empty((0, 1)), np.empty(0)
    each = predicted.size // max(actual.size, 1) if several else 1
    shapes = [actual.shape, (*actual.shape, 1)] + [actual.shape[:-1]] * (actual.shape[-1:] == (1,))
    if several:
        shapes = [(*shape[:-1], shape[-1] * each) for shape in shapes if shape and each > 1]
    if predicted.shape not in shapes:
        axis = f", and a last axis of {several}" if several else ""
        raise ShapeError(
            f"{subject} expects predicted to have the shape of actual, {list(actual.shape)}{axis}, "
            f"got {list(predicted.shape)}. {fix}".strip()
        )
    return predicted.reshape(-1, each), actual.ravel()
