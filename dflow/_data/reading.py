"""Reads one batch as callers give it: a list of sequences, a padded array, or one item a row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import Integers, as_array, as_real
from dflow._base.errors import ShapeError
from dflow._data.missing import with_nan
from dflow._data.rows import Form, Rows


@dataclass(frozen=True)
class Expected:
    """What a batch should hold.

    `dims` is None for one id a step. With `lenient`, a last axis of size 1 may be left out.
    `fix` is the advice for data of another shape, and `too_short` for fewer steps than `lengths`.
    """

    subject: str
    sequence: bool
    dims: tuple[int, ...] | None
    lenient: bool = False
    dtype: type | None = None
    fix: str = ""
    too_short: str = ""

    def shape(self, *leading: str) -> str:
        axes = [*leading, *["time"] * self.sequence, *map(str, self.dims or ())]
        return f"[{', '.join(axes)}]"


def read_rows(expected: Expected, data: object, lengths: Integers | None) -> Rows:
    """The real values, still of the caller's type. Padding is never looked at."""
    if data is None or isinstance(data, Mapping) or np.isscalar(data):
        raise ShapeError(
            f"{expected.subject} expects an array {expected.shape('batch')} or a list, "
            f"got {checks.describe(data)}."
        )
    if expected.sequence and _is_list(data):
        return _read_list(expected, list(data), lengths)  # type: ignore[call-overload]
    array = as_array(expected.subject, data, expected.dtype)
    array = _with_items(expected, array, 1 + expected.sequence, None)
    if not expected.sequence:
        return Rows(array, Form(len(array)))
    rows, steps = array.shape[:2]
    if lengths is None:
        form = Form(rows, np.full(rows, steps, np.int32), steps)
    else:
        form = Form(rows, _fitting(expected, lengths, rows, steps), steps)
    if form.count == rows * steps:
        return Rows(array.reshape(rows * steps, *array.shape[2:]), form)
    return Rows(array[form.real_steps()], form)


def _is_list(data: Any) -> bool:
    """Whether the data is a list, or an array or column whose items are sequences."""
    boxed = getattr(data, "dtype", None) == object and data.ndim == 1  # noqa: E721
    nested = hasattr(getattr(data, "dtype", None), "inner")  # A Polars column of lists.
    return boxed or nested or isinstance(data, list | tuple)


def _read_list(expected: Expected, sequences: list[Any], given: Integers | None) -> Rows:
    subject = expected.subject
    arrays = [
        _with_items(expected, as_array(subject, sequence, expected.dtype), 1, row)
        for row, sequence in enumerate(sequences)
    ]
    lengths = np.array([len(array) for array in arrays], np.int32)
    if given is not None and not np.array_equal(given, lengths):
        _fitting(expected, given, len(arrays), checks.MAX_SIZE)
        row = int(np.argmax(given != lengths))
        raise ShapeError(
            f"{subject} expects {given[row]} steps in row {row}, got {lengths[row]}. "
            "In a list, each sequence has its real length and no padding."
        )
    filled = [array for array in arrays if len(array)]
    if len({array.dtype.kind in "US" for array in filled}) > 1:
        filled = [array.astype(object) for array in filled]  # NumPy would turn numbers into text.
    empty = np.empty((0, *(expected.dims or ())), np.float32)
    try:
        return Rows(np.concatenate(filled or [empty]), Form(len(arrays), lengths))
    except TypeError as error:
        raise ShapeError(f"{subject} mixes types that do not go together: {error}") from None


def _with_items(expected: Expected, array: NDArray[Any], leading: int, row: int | None) -> Any:
    """The array, if it has `leading` axes and then the expected items."""
    items = expected.dims or ()
    if array.ndim >= leading and array.shape[leading:] == items:
        return array
    if array.shape == (0,):
        return array.reshape((0,) * leading + items)
    lacks_last = array.ndim >= leading and (*array.shape[leading:], 1) == items
    if expected.lenient and lacks_last:
        return array[..., None]
    got: object = list(array.shape)
    if not array.ndim:
        got = checks.describe(array.item())
    if not array.ndim and isinstance(array.item(), str):
        fix = "Split each text into its tokens, with text.split() or list(text)."
    elif not array.ndim and np.iterable(array.item()):
        fix = "Make it a list first."
    elif expected.fix:
        fix = expected.fix
    elif array.ndim == leading + len(items) == leading + 1:
        fix = f"Its width is {array.shape[-1]}, where it should be {items[0]}."
    elif array.ndim == leading + len(items):
        fix = f"Its last axes are {list(array.shape[leading:])}, and should be {list(items)}."
    elif lacks_last:
        fix = "Add the last axis, with [..., None]."
        if row is None and array.shape[leading - 1 :] == items:
            fix = "If it is one example, wrap it in a list. If not, add the last axis: [..., None]."
    elif len(items) > 1 and array.shape[leading:] == (math.prod(items),):
        fix = f"Reshape its last axis to {list(items)}."
    elif array.ndim < leading + len(items):
        fix = "Batch comes first: wrap a single example in a list."
    else:
        fix = "It has too many axes."
    wanted = expected.shape("batch") if row is None else f"{expected.shape()} in row {row}"
    raise ShapeError(f"{expected.subject} expects {wanted}, got {got}. {fix}")


def read_like_output(
    subject: str, data: object, form: Form, dims: tuple[int, ...], fix: str = ""
) -> Rows:
    """Values that have an output's rows and steps, as a list or as a padded array."""
    too_short = (
        "The output has that many steps. For another number of steps than the input's, end the "
        "network with abbreviate(), dense(steps * width) and unflatten(steps)."
    )
    expected = Expected(subject, form.lengths is not None, dims, True, fix=fix, too_short=too_short)
    rows = read_rows(expected, data, form.lengths)
    if rows.form.rows != form.rows:
        raise ShapeError(f"{subject} has {rows.form.rows} rows, but the input has {form.rows}.")
    return rows


def read_lengths(subject: str, given: object) -> Integers:
    array = as_array(subject, given)
    if array.dtype == bool:
        raise ShapeError(f"{subject} must be numbers, got a mask. Pass mask.sum(axis=1).")
    array = as_real(subject, array, np.float64)
    if array.ndim != 1 or not ((array == np.floor(array)) & (abs(array) <= checks.MAX_SIZE)).all():
        raise ShapeError(
            f"{subject} must be one whole number for each row, up to {checks.MAX_SIZE:,}, "
            f"got {checks.describe(array.tolist())}."
        )
    return array.astype(np.int32)


def _fitting(expected: Expected, lengths: Integers, rows: int, steps: int) -> Integers:
    subject = expected.subject
    if len(lengths) != rows:
        raise ShapeError(f"{subject} has {rows} rows, but there are {len(lengths)} lengths.")
    wrong = (lengths < 0) | (lengths > steps)
    if wrong.any():
        row = int(np.argmax(wrong))
        raise ShapeError(
            f"{subject} has {steps} steps, so lengths run from 0 to {steps}, "
            f"but row {row} has length {lengths[row]}. {expected.too_short}".rstrip()
        )
    return lengths


def numbers(subject: str, rows: Rows, missing: bool = False) -> Rows:
    """The rows as finite float32, or with `missing`, as that or NaN."""
    plain = with_nan(rows.values) if missing else rows.values
    values = as_real(subject, plain, np.float32, rows.form.locate)
    good = ~np.isinf(values) if missing else np.isfinite(values)
    if not good.all():
        position, column = np.argwhere(~good.reshape(len(values), -1))[0]
        given = rows.values.reshape(len(values), -1)[position, column]
        fix = "Fill missing values first, or pass lengths= if this is padding."
        if subject.startswith("Input"):
            fix += " An input made with missing=True admits NaN, but never infinity."
        raise ShapeError(
            f"{subject} expects finite float32 numbers, got {given} at "
            f"{rows.form.locate(position)}, column {column}. "
            + ("Scale the data down." if np.isfinite(float(given)) else fix)
        )
    return Rows(values, rows.form)


def ids(subject: str, rows: Rows, count: int, fix: str = "") -> Rows:
    """The rows as int32, from 0 up to `count`."""
    values = as_real(subject, rows.values, np.float64, rows.form.locate)
    good = (values >= 0) & (values < count) & (values == np.floor(values))
    if not good.all():
        position = int(np.argmin(good))
        raise ShapeError(
            f"{subject} expects whole ids in the range 0 to {count - 1}, got "
            f"{rows.values.flat[position]} at {_locate(rows, position)}. {fix}".strip()
        )
    return Rows(values.astype(np.int32), rows.form)


def look_up(subject: str, rows: Rows, index: Mapping[str, int], unknown: int) -> Rows:
    """The rows' strings as int32 ids."""
    strings = rows.values.ravel().tolist()
    if not all(issubclass(kind, str) for kind in set(map(type, strings))):
        position = next(at for at, each in enumerate(strings) if not isinstance(each, str))
        raise ShapeError(
            f"{subject} expects strings, got {checks.describe(strings[position])} at "
            f"{_locate(rows, position)}."
        )
    found = np.fromiter(map(index.get, strings, repeat(unknown)), np.int32, len(strings))
    return Rows(found.reshape(rows.values.shape), rows.form)


def _locate(rows: Rows, position: int) -> str:
    """Where the caller finds one of the flat values."""
    return rows.form.locate(position * len(rows.values) // rows.values.size)
