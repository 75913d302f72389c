"""The rows of one or many series in order, and where they break."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import memory
from dflow._base.arrays import each_series
from dflow._base.errors import OptionError, ShapeError
from dflow._data.missing import are_missing
from dflow._data.pipelines.cadence import Cadence, usual_step
from dflow._data.pipelines.clock import read_times
from dflow._data.pipelines.table import Table

Positions = NDArray[np.intp]

# Months and clock changes make steps somewhat unequal, but a missing row doubles one.
_UNEVEN = 1.5

# Past this many positions, a hundred for each row suggests that a time is wrong.
_MOST_FILLED = 10**6


class Timeline:
    """Gives each row a position: series after series, each in order of time.

    With a `lead`, absent times get positions too, and so do that many steps before each stretch.
    """

    # The first release's pickles lack these.
    time: Any = None
    max_gap: Any = None
    lead: int | None = None
    # With a lead, whether each position has no row. It then stands beside its neighbour's.
    _unfilled: NDArray[np.bool_] | None = None

    def __init__(
        self, data: Any, time: Any, by: list[Any] | None, max_gap: Any, lead: int | None = None
    ) -> None:
        self.tables = [Table("windows", each) for each in each_series(data)]
        first = self.tables[0]
        if time is None and (time := first.default_time()) is None:
            first.need_no_times()
        by = first.default_series(time) if by is None else by
        time = None if time is False else time
        self.time, self.by, self.lead = time, by, lead
        self.columns = [name for name in first.names if name not in (time, *by)]
        self._offsets = np.cumsum([0, *(table.rows for table in self.tables)])
        self.size = int(self._offsets[-1])
        if not self.size:
            raise ShapeError("windows: data has no rows.")
        clocks, times = zip(
            *(read_times("windows", each, time) for each in self.tables), strict=True
        )
        if len(set(clocks)) > 1:
            raise ShapeError("windows expects every table to have the same kind of times.")
        self.clock = clocks[0]
        self._times = np.concatenate(times) if len(times) > 1 and times[0] is not None else times[0]
        # The row at each position, counted through all tables, or None if they are in order.
        self._order: Positions | None = None
        self._starts = self._offsets[:-1]
        self._keys: NDArray[Any] = np.arange(len(self.tables))
        self._faults: dict[Any, Positions] = {}
        if by or self._times is not None:
            self._sort(by)
        # The usual step, if it had to be found, and where each stretch with no gap starts.
        self.step: Any = None
        self.breaks = self._find_breaks(max_gap)
        if lead is not None:
            self._fill(lead)

    def _sort(self, by: list[Any]) -> None:
        series = self._codes(by) if by else np.repeat(self._keys, np.diff(self._offsets))
        criteria = [series] if self._times is None else [self._times, series]
        same = series[1:] == series[:-1]
        if (series[1:] < series[:-1]).any() or (same & (criteria[0][1:] < criteria[0][:-1])).any():
            self._order = np.lexsort(criteria)
            series = series[self._order]
            same = series[1:] == series[:-1]
            self._times = None if self._times is None else self._times[self._order]
        self._starts = np.flatnonzero(np.r_[True, ~same])
        self._keys = self._keys[series[self._starts]]
        if (
            self._times is not None
            and (twice := same & (self._times[1:] == self._times[:-1])).any()
        ):
            raise ShapeError(
                f"windows expects one row for each time of a series, but "
                f"{self.describe(twice.argmax() + 1)} repeats the time of an earlier one. "
                "Say with by= which column tells the series apart, or merge such rows."
            )

    def _codes(self, by: list[Any]) -> Positions:
        """For each row, its series' place in the order of the keys, which no other row affects."""
        columns = [np.concatenate([table.column(name) for table in self.tables]) for name in by]
        for name, column in zip(by, columns, strict=True):
            if (missing := are_missing(column)).any():
                raise ShapeError(
                    f"windows: column {name!r} names no series in row {missing.argmax()}."
                )
        lists = [column.tolist() for column in columns]
        keys = list(zip(*lists, strict=True)) if len(by) > 1 else lists[0]
        try:
            index = {key: code for code, key in enumerate(sorted(set(keys)))}
        except TypeError:
            raise ShapeError(f"windows: by={by} mixes types. Convert it to text.") from None
        self._keys = np.fromiter(index, object)
        return np.fromiter(map(index.__getitem__, keys), np.intp)

    def _find_breaks(self, max_gap: Any) -> Positions:
        if self._times is None and max_gap is not None:
            raise OptionError("windows: max_gap needs times. Name their column with time=.")
        if self._times is None or self.size == len(self._starts):
            return self._starts
        if max_gap is None:
            steps = np.diff(self._times)
            self.step = usual_step(np.delete(steps, self._starts[1:] - 1))
            ratios = steps / self.step
            gaps = ((ratios > _UNEVEN) & (self.lead is None)) | (ratios < 1 / _UNEVEN)
        else:
            self.max_gap = self.clock.duration("windows: max_gap", max_gap)
            gaps = self.clock.exceeds(self._times[:-1], self._times[1:], self.max_gap)
        return np.union1d(self._starts, np.flatnonzero(gaps) + 1)

    @cached_property
    def cadence(self) -> Cadence | None:
        """None if there are no times, or no series has two."""
        if self._times is None or self.size == len(self._starts):
            return None
        pairs = (np.delete(t, self._starts[1:] - 1) for t in (self._times[:-1], self._times[1:]))
        return Cadence.of(self.clock, *pairs)

    def irregularity(self) -> float:
        """The share of the rows that do not come one step of the cadence after the row before."""
        if self._times is None or not self.cadence:
            return 0
        rows = np.arange(self.size) if self._unfilled is None else np.flatnonzero(~self._unfilled)
        pairs = np.flatnonzero(np.diff(self._series(rows)) == 0)
        earlier, later = self._times[rows[pairs]], self._times[rows[pairs + 1]]
        errors = abs(self.cadence.shift(earlier, 1) - later) / self.cadence.span
        return float(np.mean(errors > 0.02))

    def _fill(self, lead: int) -> None:
        # The positions that each row takes up, with those before it and the absent ones after it.
        spans, before = np.ones(self.size), np.zeros(self.size, np.intp)
        if cadence := self.cadence:
            assert self._times is not None
            spans[:-1] = np.maximum(cadence.count(self._times[:-1], self._times[1:]), 1)
            spans[self.breaks - 1] = 1
        before[self.breaks] = lead
        if spans.sum() > max(_MOST_FILLED, 100 * self.size):
            raise ShapeError(
                f"windows: missing=True would fill in {spans.sum() - self.size:,.0f} absent times, "
                f"the most after {self.describe(spans.argmax())}. Correct that, or set max_gap=."
            )
        sizes = spans.astype(np.intp) + before
        memory.need(48 * int(sizes.sum()))
        rows, firsts = np.repeat(np.arange(self.size), sizes), np.cumsum(sizes) - sizes
        steps = np.arange(len(rows)) - (firsts + before)[rows]
        self._unfilled = absent = steps != 0
        if self._times is not None:
            self._times = self._times[rows]
            if cadence:
                self._times[absent] = cadence.shift(self._times[absent], steps[absent])
        self._order = rows if self._order is None else self._order[rows]
        self.size, self._starts, self.breaks = len(rows), firsts[self._starts], firsts[self.breaks]

    def stretch_of(self, positions: Positions) -> tuple[Positions, Positions]:
        """Where the rows of each position's stretch start, and where they end."""
        at = np.searchsorted(self.breaks, positions, side="right") - 1
        return self.breaks[at] + (self.lead or 0), np.r_[self.breaks[1:], self.size][at]

    def has_rows(self, starts: Positions, stops: Positions) -> Any:
        """Whether each range of positions has any that is a row of the table."""
        if self._unfilled is None:
            return starts < stops
        counts = np.r_[0, np.cumsum(~self._unfilled)]
        return counts[starts] < counts[stops]

    def describe_series(self) -> str:
        count, step = len(self._keys), self.step
        if isinstance(step, np.timedelta64):
            step = step.astype("timedelta64[us]").item()
        series = f"{count:,} series" + f" by {self.by}" * bool(self.by)
        return series if step is None else f"{series} with the step {step}"

    def possible(self, size: int) -> int:
        """How many windows of a size there would be, were it not for gaps."""
        return int(np.maximum(np.diff(self._starts, append=self.size) - size + 1, 0).sum())

    def last_stretches(self) -> NDArray[np.bool_]:
        """For each stretch, whether it ends its series."""
        return np.isin(np.r_[self.breaks[1:], 0], self._starts)

    def absent(self, positions: Positions) -> list[Any]:
        """The keys of the series in which none of the positions lie."""
        counts = np.bincount(self._series(positions), minlength=len(self._keys))
        return list(self._keys[counts == 0].tolist())

    def keys(self, positions: Positions) -> Any:
        return self._keys[self._series(positions)]

    def times(self, positions: Any) -> Any:
        """Without times, a row's number within its series serves."""
        if self._times is None:
            return positions - self._starts[self._series(positions)] - (self.lead or 0)
        return self._times[positions]

    def _series(self, positions: Any) -> Any:
        return np.searchsorted(self._starts, positions, side="right") - 1

    def read(self, columns: Any, positions: Positions, dtype: Any = np.float32) -> NDArray[Any]:
        """A list of columns as floats, with a last axis for them, or one column as it is."""
        values = self.read_nearest(columns, positions, dtype)
        if self._unfilled is not None and (absent := self._unfilled[positions]).any():
            if values.dtype.kind != "f":
                values = values.astype(np.float64 if values.dtype.kind in "biu" else object)
            values[absent] = np.nan
        return values

    def read_nearest(
        self, columns: Any, positions: Positions, dtype: Any = np.float32
    ) -> NDArray[Any]:
        """The same, with the latest row before it in place of an absent one."""
        if not isinstance(columns, list):
            kinds = {table.column(columns).dtype for table in self.tables}
            result = np.empty(positions.shape, np.result_type(*kinds))
            for table, where, rows in self._by_table(positions):
                result[where] = table.column(columns)[rows]
            return result
        result = np.empty((*positions.shape, len(columns)), dtype)
        with np.errstate(over="ignore"):
            for table, where, rows in self._by_table(positions):
                for place, name in enumerate(columns):
                    result[..., place][where] = table.numbers(name)[rows]
        return result

    def _by_table(self, positions: Positions) -> Iterator[tuple[Table, Any, Positions]]:
        rows = positions if self._order is None else self._order[positions]
        if len(self.tables) == 1:
            yield self.tables[0], ..., rows
            return
        owners = np.searchsorted(self._offsets, rows.ravel(), side="right") - 1
        order = np.argsort(owners, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if len(group):
                where, owner = np.unravel_index(group, rows.shape), owners[group[0]]
                yield self.tables[owner], where, rows[where] - self._offsets[owner]

    def faults(self, name: Any, *, missing: bool, absent: bool) -> Positions:
        """The sorted positions at which a column is infinite or, if asked, missing or absent."""
        if (key := (name, missing, absent)) not in self._faults:
            flags = np.concatenate(
                [_unusable(table.column(name), missing) for table in self.tables]
            )
            flags = flags if self._order is None else flags[self._order]
            if absent and self._unfilled is not None:
                flags |= self._unfilled
            self._faults[key] = np.flatnonzero(flags)
        return self._faults[key]

    def describe(self, position: Any) -> str:
        """Where the caller finds a position."""
        row = position if self._order is None else self._order[position]
        table = np.searchsorted(self._offsets, row, side="right") - 1
        place = f"row {row - self._offsets[table]}" + f" of table {table}" * (len(self.tables) > 1)
        if self._unfilled is not None and self._unfilled[position]:
            place = f"an absent row beside {place}"
        notes = [f"series {self.keys(position)!r}"] if self.by else []
        notes += [] if self._times is None else [f"time {show(self._times[position])}"]
        return place + f" ({', '.join(notes)})" * bool(notes)


def _unusable(values: NDArray[Any], missing: bool) -> Any:
    if values.dtype.kind == "f":
        return ~np.isfinite(values) if missing else np.isinf(values)
    return are_missing(values) & missing


def show(time: Any) -> str:
    dated = isinstance(time, np.datetime64)
    return str(np.datetime_as_string(time, "auto")) if dated else str(time)
