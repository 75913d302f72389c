"""A batch with its rows one after another and no padding, and the way back to the caller's form."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import memory
from dflow._base.arrays import Integers
from dflow._base.checks import MAX_SIZE
from dflow._base.errors import ShapeError


@dataclass(frozen=True, eq=False)
class Form:
    """How a batch is laid out.

    lengths: None for one vector a row.
    steps: a padded array's time axis, or None for a list.
    """

    rows: int
    lengths: Integers | None = None
    steps: int | None = None

    @cached_property
    def count(self) -> int:
        """The number of real steps, or of vectors."""
        return self.rows if self.lengths is None else int(self.lengths.sum())

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        assert self.lengths is not None
        return np.cumsum(self.lengths, dtype=np.int64) - self.lengths

    def real_steps(self) -> NDArray[np.bool_]:
        assert self.lengths is not None and self.steps is not None
        return np.arange(self.steps) < self.lengths[:, None]

    def locate(self, position: int) -> str:
        """Where the caller finds one of the compact positions."""
        if self.lengths is None:
            return f"row {position}"
        row = int(np.searchsorted(self.starts, position, side="right")) - 1
        return f"row {row}, step {position - self.starts[row]}"

    def blank(self, dims: tuple[int, ...]) -> NDArray[np.float32]:
        """Room for a compact result."""
        if (size := self.count * math.prod(dims)) > MAX_SIZE:
            raise ShapeError(
                f"This call needs an array of {size:,} values, and the limit is "
                f"{MAX_SIZE:,}. Use a smaller batch or shorter sequences."
            )
        return memory.empty(self.count, *dims)

    def restore(self, values: NDArray[Any], padding: object = 0) -> Any:
        """Compact values in the caller's form."""
        if self.lengths is None:
            return values
        if self.steps is None:
            spans = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
            return [values[start : start + length] for start, length in spans]
        shape = (self.rows, self.steps, *values.shape[1:])
        if self.count == self.rows * self.steps:
            return values.reshape(shape)
        memory.need(math.prod(shape) * values.itemsize)
        padded = np.full(shape, padding, values.dtype)
        padded[self.real_steps()] = values
        return padded


@dataclass(frozen=True, eq=False)
class Selection:
    """Some rows of a batch; of their steps, all, or those from `first` up to `last`."""

    rows: NDArray[np.intp]
    first: NDArray[Any] | None = None
    last: NDArray[Any] | None = None

    def of(self, form: Form) -> tuple[Form, NDArray[Any]]:
        """The selected form, and the compact position of each of its values."""
        if form.lengths is None:
            return Form(len(self.rows)), self.rows
        starts, lengths = form.starts[self.rows], form.lengths[self.rows]
        if self.first is not None and self.last is not None:
            starts, lengths = starts + self.first, (self.last - self.first).astype(np.int32)
        part = Form(len(self.rows), lengths)
        return part, np.repeat(starts - part.starts, lengths) + np.arange(part.count)


@dataclass(frozen=True, eq=False)
class Rows:
    values: NDArray[Any]
    form: Form

    def take(self, selection: Selection) -> Rows:
        form, positions = selection.of(self.form)
        return Rows(self.values.take(positions, axis=0), form)
