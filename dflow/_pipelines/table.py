"""An array, or a pandas or Polars frame, as columns that are read where they lie."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow import _checks as checks
from dflow._arrays import as_array, as_real
from dflow._data.missing import with_nan
from dflow._errors import ShapeError


class Table:
    """An array's columns go by position, and a frame's by name."""

    def __init__(self, subject: str, data: Any) -> None:
        self._subject = subject
        self._read: dict[Hashable, NDArray[Any]] = {}
        self._numbers: dict[Hashable, NDArray[Any]] = {}
        if hasattr(data, "collect"):
            raise checks.refuse(f"{subject}: data", "in memory", data, "Call .collect() first.")
        index = getattr(data, "index", None)
        # A pandas index of times serves when no column is named for that.
        self.times = index if getattr(index, "inferred_type", "") in _TIME_INDEXES else None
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

    def original(self, name: Any) -> Any:
        """A column, of its library's own type."""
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
            self._read[name] = np.asarray(self.original(name))
        return self._read[name]

    def numbers(self, name: Any) -> NDArray[Any]:
        """The column, if it holds numbers. Only one of Python objects is copied."""
        if name not in self._numbers:
            values = self.column(name)
            if values.dtype.kind not in "biuf":
                subject = f"{self._subject}: column {name!r}"
                try:
                    values = as_real(subject, with_nan(values), np.float64, "row {}".format)
                except ShapeError as error:
                    raise ShapeError(
                        f"{error} Name the column of times with time=, the series with by=, and "
                        "the numbers with inputs=. A column of strings goes alone, not in a list."
                    ) from None
            self._numbers[name] = values
        return self._numbers[name]


_TIME_INDEXES = ("datetime64", "date", "period")
