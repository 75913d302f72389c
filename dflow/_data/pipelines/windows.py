"""Examples cut from series: a look-back, and the horizon that follows it."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks, memory
from dflow._base.errors import OptionError, ShapeError
from dflow._data.pipelines.timeline import Positions, Timeline, show


@dataclass(frozen=True)
class Part:
    """Some columns over a range of steps, counted from the horizon's first."""

    columns: Any
    steps: range
    static: bool = False

    @property
    def names(self) -> list[Any]:
        return as_list(self.columns)


@dataclass(frozen=True, eq=False, repr=False)
class WindowIndex:
    """Where some windows lie in a timeline, and which columns they read."""

    timeline: Timeline
    look_back: int
    horizon: int
    # A lone input or target that has no name goes under None.
    inputs: Mapping[Any, Part]
    targets: Mapping[Any, Part]
    # The position that follows each look-back.
    origins: Positions
    stride: int = 1
    skips_missing: bool = False
    # Whether these are all that `windows` gave, and not a choice among those.
    complete: bool = False
    # One for each window, or for each of its target steps.
    weights: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.origins)

    def describe(self) -> str:
        title = f"{len(self):,} windows of {self.look_back} + {self.horizon} steps"
        if not len(self):
            return title
        first, last = (
            self.times_at(-self.look_back).min(),
            self.times_at(self.horizon - 1).max(),
        )
        lines = [f"{title}, from {show(first)} to {show(last)}"]
        lines.append(f"of {self.timeline.describe_series()}")
        for side, parts in ("x", self.inputs), ("y", self.targets):
            for name, part in parts.items():
                axes = [len(self), *[len(part.steps)] * (not part.static)]
                axes += [len(part.columns)] if isinstance(part.columns, list) else []
                key = "" if name is None else f"[{name!r}]"
                lines.append(f"{side}{key}: {axes} from {checks.describe(part.columns)}")
        return "\n".join(lines)

    def covered(self) -> Positions:
        bins = self.timeline.size + 1
        opened = np.bincount(self.origins - self.look_back, minlength=bins)
        closed = np.bincount(self.origins + self.horizon, minlength=bins)
        return np.flatnonzero(np.cumsum(opened - closed))

    def histories(self, period: int) -> dict[Any, NDArray[Any]]:
        """Each series' targets over the covered rows, with `period` rows of NaN in each gap."""
        if list(self.targets) != [None]:
            raise OptionError("These windows have no targets, or several by name. Pass arrays.")
        rows = self.covered()
        names = self.targets[None].names
        kinds = {table.numbers(name).dtype for table in self.timeline.tables for name in names}
        values = self.timeline.read(
            names, rows, np.float32 if np.dtype(np.float32) in kinds else float
        )
        starts = np.flatnonzero(
            (np.diff(rows, prepend=-2) > 1) | np.isin(rows, self.timeline.breaks)
        )
        pieces: dict[Any, list[NDArray[Any]]] = {}
        gap = np.full((min(period, len(rows)), values.shape[1]), np.nan, values.dtype)
        for key, piece in zip(
            self.timeline.keys(rows[starts]), np.split(values, starts)[1:], strict=True
        ):
            pieces.setdefault(key, []).extend([piece, gap])
        return {key: np.concatenate(pieces[key]) for key in pieces}

    def times_at(self, step: int) -> Any:
        return self.timeline.times(self.origins + step)

    def positions(self, steps: range) -> Positions:
        return self.origins[:, None] + np.arange(steps.start, steps.stop)

    def read(self, parts: Mapping[Any, Part]) -> Any:
        arrays = {}
        for name, part in parts.items():
            size = len(self) * len(part.steps) * len(part.names)
            if size > checks.MAX_SIZE:
                raise ShapeError(
                    f"These windows hold {size:,} values, and the limit for an array is "
                    f"{checks.MAX_SIZE:,}. Take a slice, or pass the windows themselves."
                )
            # The result, and a few arrays of positions.
            memory.need(4 * size + 32 * len(self) * len(part.steps))
            read = self.timeline.read_nearest if part.static else self.timeline.read
            array = read(part.columns, self.positions(part.steps))
            arrays[name] = array[:, 0] if part.static else array
        return arrays.get(None, arrays or None)

    def holes(self) -> Iterator[tuple[Any, NDArray[np.bool_], Positions]]:
        """For each input column with missing values: which windows read one, and their first."""
        for part in self.inputs.values():
            refused = self.timeline.lead is None or not isinstance(part.columns, list)
            for name in part.names:
                absent = refused and not part.static
                if len(holes := self.timeline.faults(name, missing=refused, absent=absent)):
                    start, stop = self.origins + part.steps.start, self.origins + part.steps.stop
                    first = holes.take(np.searchsorted(holes, start), mode="clip")
                    yield name, (start <= first) & (first < stop), first

    def readable(self) -> WindowIndex:
        """Without the windows that have no row to look back on or to forecast, or are skipped."""
        timeline, origins = self.timeline, self.origins
        kept = timeline.has_rows(origins - self.look_back, origins)
        if self.horizon:
            kept &= timeline.has_rows(origins, origins + self.horizon)
        for _, spoiled, _ in self.holes() if self.skips_missing else ():
            kept &= ~spoiled
        return self if kept.all() else replace(self, origins=origins[kept])

    def need_inputs(self) -> None:
        for name, spoiled, first in self.holes():
            if spoiled.any():
                place = self.timeline.describe(first[spoiled].min())
                raise ShapeError(
                    f"windows: an input is missing or infinite in {place}, column {name!r}. "
                    "Fill it, or pass skip_missing=True to leave such windows out."
                    + " With missing=True, numbers may be NaN."
                    * (self.timeline.lead is None)
                )


@dataclass(frozen=True, eq=False, repr=False)
class Windows:
    """What `windows` gives: a sequence of `(x, y)` examples that are read only when asked for.

    `fit`, `predict` and `classify` take it whole. A slice, a mask or a list of positions gives
    fewer windows.

    >>> windows = d.windows(np.arange(10), 3, 2)
    >>> len(windows), windows[-2:].x.shape, windows[0][1].tolist()
    (6, (2, 3, 1), [[3.0], [4.0]])
    """

    _index: WindowIndex

    @property
    def x(self) -> Any:
        """A copy of the inputs, `[windows, look_back, width]`, or a dict by name.

        >>> d.windows(np.arange(6), 3, 2).x.shape
        (2, 3, 1)
        """
        self._index.need_inputs()
        return self._index.read(self._index.inputs)

    @property
    def y(self) -> Any:
        """A copy of the targets, `[windows, horizon, width]`, or a dict by name.

        >>> d.windows(np.arange(6), 3, 2).y.shape
        (2, 2, 1)
        """
        return self._index.read(self._index.targets)

    @property
    def times(self) -> Any:
        """The targets' times, `[windows, horizon]`: in UTC if they have a zone, or row numbers.

        With no horizon, it is the time of each window's last row, `[windows, 1]`.

        >>> d.windows(np.arange(6), 3, 2).times.tolist()
        [[3, 4], [4, 5]]
        """
        index = self._index
        return index.timeline.times(index.positions(range(index.horizon) or range(-1, 0)))

    @property
    def series(self) -> Any:
        """`[windows]`: each one's value of `by`, or else its table's position in the list.

        >>> d.windows([np.arange(6), np.arange(5)], 3, 2).series.tolist()
        [0, 0, 1]
        """
        return self._index.timeline.keys(self._index.origins - 1)

    @checks.public
    def values(self, columns: Any) -> NDArray[Any]:
        """Each row that these windows cover, once: what `standardize` and `vocabulary` need.

        A list of columns gives `[rows, width]`, and a single column `[rows]`.

        >>> d.windows(np.arange(10), 3, 2)[:2].values(0)
        array([0, 1, 2, 3, 4, 5])
        """
        names = read_columns("values: columns", columns)
        return self._index.timeline.read(names, self._index.covered())

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, numbers.Integral):
            return next(iter(self[[which]]))
        try:
            origins = self._index.origins[which]
        except IndexError as error:
            raise ShapeError(f"Cannot choose these of {len(self):,} windows: {error}") from None
        if origins.ndim != 1:
            raise checks.refuse("A choice of windows", "a slice, a mask or positions", which)
        weights = None if self._index.weights is None else self._index.weights[which]
        return Windows(replace(self._index, origins=origins, complete=False, weights=weights))

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for part in in_batches(self, 64):
            x, y = part.x, part.y
            yield from ((_row(x, row), _row(y, row)) for row in range(len(part)))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise OptionError("it is a set of windows. Pass their .x, .y or .values(columns)")

    def __repr__(self) -> str:
        return self._index.describe()


def index_of(windows: Windows) -> WindowIndex:
    return windows._index


def in_batches(windows: Windows, size: int) -> Iterator[Windows]:
    return (windows[start : start + size] for start in range(0, len(windows), size))


def _row(batch: Any, row: int) -> Any:
    if isinstance(batch, dict):
        return {name: array[row] for name, array in batch.items()}
    return None if batch is None else batch[row]


def read_columns(subject: str, given: Any) -> Any:
    if isinstance(given, str | numbers.Integral):
        return given
    names = list(checks.items(subject, given, "columns"))
    if not names or not all(isinstance(name, str | numbers.Integral) for name in names):
        raise checks.refuse(subject, "a column's name or position, or a list of them", given)
    return names


def as_list(columns: Any) -> list[Any]:
    return columns if isinstance(columns, list) else [columns]
