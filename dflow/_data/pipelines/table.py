"""An array, or a pandas or Polars frame, as columns that are read where they lie."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array, is_real
from dflow._base.errors import ShapeError
from dflow._data.missing import with_nan

ISO_DATE = re.compile(r"\d{4}-\d\d\b")
_NUMERAL = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


class Table:
    """An array's columns go by position, and a frame's by name."""

    def __init__(self, subject: str, data: Any) -> None:
        self._subject = subject
        self._read: dict[Hashable, NDArray[Any]] = {}
        self._numbers: dict[Hashable, NDArray[Any]] = {}
        if hasattr(data, "collect"):
            raise checks.refuse(f"{subject}: data", "in memory", data, "Call .collect() first.")
        self._levels = _index_levels(data)
        if hasattr(data, "columns"):
            self.names, self._source = list(data.columns), data
        else:
            array = as_array(f"{subject}: data", data)
            if array.ndim not in (1, 2):
                expected = "a frame, an array [time] or [time, width], or a list of those"
                fix = "Read files with pandas or Polars." if isinstance(data, str) else ""
                raise checks.refuse(f"{subject}: data", expected, data, fix)
            self._source = np.atleast_2d(array.T)
            self.names = list(range(len(self._source)))
        self.rows = len(data)

    @property
    def library(self) -> str | None:
        """ "pandas" or "polars", or None for an array."""
        if self._levels:
            return "pandas"
        return "polars" if hasattr(self._source, "columns") else None

    def default_time(self) -> Any:
        """The level of a pandas index that tells the time, if any. Alone, one of text must."""
        levels = self._levels
        timed = [name for name in levels if _tells_time(levels[name])]
        texts = [name for name in levels if levels[name].inferred_type == "string"]
        return next(iter(timed or texts * (len(levels) == 1)), None)

    def default_series(self, time: Any) -> list[Any]:
        """The levels of a pandas index beside that of the time."""
        levels = self._levels
        if time in levels:
            return [name for name in levels if name != time]
        if len(levels) > 1 or any(
            level.inferred_type in ("string", "categorical") and level.has_duplicates
            for level in levels.values()
        ):
            raise ShapeError(
                f"{self._subject}: the index has the levels {list(levels)}. Say which is the time "
                "with time=, and which tell series apart with by=; by=False means one series."
            )
        return []

    def need_no_times(self) -> None:
        for name in self.names if hasattr(self._source, "columns") else ():
            if self.names.count(name) == 1 and _tells_time(self._source[name].head(1)):
                raise ShapeError(
                    f"{self._subject}: column {name!r} holds times. Pass time={name!r}, or "
                    "time=False to take the rows as they come, as if evenly spaced."
                )

    def original(self, name: Any) -> Any:
        """A column or a level of the index, of its library's own type."""
        if isinstance(name, Hashable) and name in self._levels and name not in self.names:
            return self._levels[name]
        if not isinstance(name, Hashable) or name not in self.names:
            hint = checks.hint(name, map(str, self.names))
            if isinstance(self._source, np.ndarray):
                hint = f"An array's columns go by position, here 0 to {len(self.names) - 1}."
            raise ShapeError(f"{self._subject}: there is no column {name!r}. {hint}")
        if self.names.count(name) > 1:
            raise ShapeError(f"{self._subject}: two columns are named {name!r}. Rename one.")
        return self._source[name]

    def column(self, name: Any) -> NDArray[Any]:
        if name not in self._read:
            subject, column = f"{self._subject}: column {name!r}", self.original(name)
            values = as_array(subject, column)
            if values.ndim > 1:
                raise ShapeError(
                    f"{subject} expects one value in each row, got {column.dtype}. Give each of "
                    "its parts a column of its own."
                )
            self._read[name] = values
        return self._read[name]

    def numbers(self, name: Any) -> NDArray[Any]:
        """The column, if it holds numbers. Only one of Python objects is copied."""
        if name not in self._numbers:
            values = self.column(name)
            if values.dtype.kind not in "biuf":
                values = _as_numbers(f"{self._subject}: column {name!r}", with_nan(values))
            self._numbers[name] = values
        return self._numbers[name]


def _as_numbers(subject: str, values: NDArray[Any]) -> NDArray[Any]:
    odd = [row for row, item in enumerate(values) if not is_real(item)]
    if not odd:
        return values.astype(np.float64)
    # One stray mark makes a CSV reader take the whole column for text.
    row = next((row for row in odd if not _NUMERAL.fullmatch(str(values[row]))), odd[0])
    raise ShapeError(
        f"{subject} expects real numbers, got {str(values[row])!r} at row {row}. Convert it, or "
        "leave it out of inputs=. A column of strings, for tokens, goes alone and not in a list."
    )


def _index_levels(data: Any) -> dict[Any, Any]:
    names = getattr(getattr(data, "index", None), "names", ())
    return {
        f"index {at}" if name is None else name: data.index.get_level_values(at)
        for at, name in enumerate(names)
    }


def _tells_time(column: Any) -> bool:
    first = as_array("A column", column[:1])
    if first.dtype.kind in "Mm" or hasattr(column.dtype, "freq"):
        return True
    return first.dtype.kind in "OU" and any(ISO_DATE.match(str(each)) for each in first.flat)
