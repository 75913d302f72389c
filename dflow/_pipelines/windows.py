"""Examples cut from series: a look-back, and the horizon that follows it."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from dflow import _checks as checks
from dflow._errors import OptionError, ShapeError
from dflow._pipelines.timeline import Positions, Timeline, show


@dataclass(frozen=True)
class Part:
    """Some columns over a range of steps, counted from the horizon's first."""

    columns: Any
    steps: range
    static: bool = False

    @property
    def names(self) -> list[Any]:
        return self.columns if isinstance(self.columns, list) else [self.columns]


@dataclass(frozen=True, eq=False, repr=False)
class Windows:
    """What `windows` gives: a sequence of `(x, y)` examples that are read only when asked for.

    `fit`, `predict` and `classify` take it whole. A slice, a mask or a list of positions gives
    fewer windows.

    >>> windows = d.windows(np.arange(10), 3, 2)
    >>> len(windows), windows[-2:].x.shape, windows[0][1].tolist()
    (6, (2, 3, 1), [[3.0], [4.0]])
    """

    _timeline: Timeline
    _look_back: int
    _horizon: int
    # A lone input or target that has no name goes under None.
    _inputs: Mapping[Any, Part]
    _targets: Mapping[Any, Part]
    # The position that follows each look-back.
    _origins: Positions

    @property
    def x(self) -> Any:
        """A copy of the inputs, `[windows, look_back, width]`, or a dict by name."""
        self._need_inputs()
        return self._read(self._inputs)

    @property
    def y(self) -> Any:
        """A copy of the targets, `[windows, horizon, width]`, or a dict by name."""
        return self._read(self._targets)

    @property
    def times(self) -> Any:
        """The targets' times, `[windows, horizon]`: in UTC if they have a zone, or row numbers."""
        return self._timeline.times(self._positions(range(self._horizon)))

    @property
    def series(self) -> Any:
        """`[windows]`: each one's value of `by`, or else its table's position in the list."""
        return self._timeline.keys(self._origins - 1)

    @checks.public
    def values(self, columns: Any) -> NDArray[Any]:
        """Each row that these windows cover, once: what `standardize` and `vocabulary` need.

        A list of columns gives `[rows, width]`, and a single column `[rows]`.

        >>> d.windows(np.arange(10), 3, 2)[:2].values(0)
        array([0, 1, 2, 3, 4, 5])
        """
        bins = self._timeline.size + 1
        opened = np.bincount(self._origins - self._look_back, minlength=bins)
        closed = np.bincount(self._origins + self._horizon, minlength=bins)
        covered = np.flatnonzero(np.cumsum(opened - closed))
        return self._timeline.read(_columns("values: columns", columns), covered)

    def __len__(self) -> int:
        return len(self._origins)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, numbers.Integral):
            return next(iter(self[[which]]))
        try:
            origins = self._origins[which]
        except IndexError as error:
            raise ShapeError(f"Cannot choose these of {len(self):,} windows: {error}") from None
        if origins.ndim != 1:
            raise checks.refuse("A choice of windows", "a slice, a mask or positions", which)
        return replace(self, _origins=origins)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for part in self._parts(64):
            x, y = part.x, part.y
            yield from ((_row(x, row), _row(y, row)) for row in range(len(part)))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise OptionError("it is a set of windows. Pass their .x, .y or .values(columns)")

    def __repr__(self) -> str:
        title = f"{len(self):,} windows of {self._look_back} + {self._horizon} steps"
        if not len(self):
            return title
        first, last = (
            self._times_at(-self._look_back).min(),
            self._times_at(self._horizon - 1).max(),
        )
        lines = [f"{title}, from {show(first)} to {show(last)}"]
        for side, parts in ("x", self._inputs), ("y", self._targets):
            for name, part in parts.items():
                axes = [len(self), *[len(part.steps)] * (not part.static)]
                axes += [len(part.columns)] if isinstance(part.columns, list) else []
                key = "" if name is None else f"[{name!r}]"
                lines.append(f"{side}{key}: {axes} from {checks.describe(part.columns)}")
        return "\n".join(lines)

    def _parts(self, size: int) -> Iterator[Windows]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def _times_at(self, step: int) -> Any:
        return self._timeline.times(self._origins + step)

    def _positions(self, steps: range) -> Positions:
        return self._origins[:, None] + np.arange(steps.start, steps.stop)

    def _read(self, parts: Mapping[Any, Part]) -> Any:
        arrays = {}
        for name, part in parts.items():
            size = len(self) * len(part.steps) * len(part.names)
            if size > checks.MAX_SIZE:
                raise ShapeError(
                    f"These windows hold {size:,} values, and the limit for an array is "
                    f"{checks.MAX_SIZE:,}. Take a slice, or pass the windows themselves."
                )
            array = self._timeline.read(part.columns, self._positions(part.steps))
            arrays[name] = array[:, 0] if part.static else array
        return arrays.get(None, arrays or None)

    def _holes(self) -> Iterator[tuple[Any, NDArray[np.bool_], Positions]]:
        """For each input column with missing values: which windows read one, and their first."""
        for part in self._inputs.values():
            for name in part.names:
                if len(holes := self._timeline.missing(name)):
                    start, stop = self._origins + part.steps.start, self._origins + part.steps.stop
                    first = holes.take(np.searchsorted(holes, start), mode="clip")
                    yield name, (start <= first) & (first < stop), first

    def _need_inputs(self) -> None:
        for name, spoiled, first in self._holes():
            if spoiled.any():
                place = self._timeline.describe(first[spoiled].min())
                raise ShapeError(
                    f"windows: an input is missing or infinite in {place}, column {name!r}. "
                    "Fill it, or pass skip_missing=True to leave such windows out."
                )


def _row(batch: Any, row: int) -> Any:
    if isinstance(batch, dict):
        return {name: array[row] for name, array in batch.items()}
    return None if batch is None else batch[row]


@checks.public
def windows(
    data: Any,
    look_back: int,
    horizon: int,
    *,
    stride: int = 1,
    inputs: Any = None,
    targets: Any = None,
    future: Mapping[str, Any] | None = None,
    static: Mapping[str, Any] | None = None,
    time: Any = None,
    by: Any = None,
    max_gap: Any = None,
    skip_missing: bool = False,
) -> Windows:
    """Every `look_back` steps with the `horizon` that follows, never across a series or a gap.

    The data is not copied. A list of columns gives `[windows, steps, width]` numbers, and a single
    column gives `[windows, steps]` as they are, which suits `tokens`.

    data: a pandas or Polars frame, an array `[time]` or `[time, width]`, or a list with one of
        those for each series. An array's columns go by position.
    horizon: 0 gives inputs alone, whose last window forecasts past the end of the data.
    stride: the steps from one window to the next.
    inputs: the look-back's columns, or a dict of them by input name; by default, all.
    targets: the horizon's columns, or a dict of them by output name; by default, the inputs.
    future: by input name, columns over the horizon that are known in advance, such as a calendar.
    static: by input name, columns that have no steps, read at the end of the look-back.
    time: the column that orders the rows; by default, a pandas index of times, if there is one.
    by: the column or columns that tell series apart.
    max_gap: the longest time between two rows of a window; by default, 1.5 times the shortest.
    skip_missing: leaves out the windows that lack an input. Otherwise reading one is an error.

    >>> table = np.array([[0, 10], [1, 11], [2, 12], [5, 15], [6, 16], [7, 17]])
    >>> windows = d.windows(table, 2, 1, time=0)
    >>> windows.x.tolist(), windows.y.tolist()
    ([[[10.0], [11.0]], [[15.0], [16.0]]], [[[12.0]], [[17.0]]])
    """
    look_back = checks.count("windows: look_back", look_back)
    horizon = checks.count("windows: horizon", horizon, least=0)
    stride = checks.count("windows: stride", stride)
    by = [] if by is None else Part(_columns("windows: by", by), range(0)).names
    timeline = Timeline(data, time, by)
    if inputs is None:
        inputs = [name for name in timeline.tables[0].names if name not in (time, *by)]
    if targets is None and horizon and isinstance(inputs, Mapping):
        raise OptionError("windows: with a dict of inputs, say which columns are the targets=.")
    if future and not horizon:
        raise OptionError("windows: future needs a horizon. Add rows for it, with missing targets.")
    ahead = range(horizon)
    y = _parts("targets", inputs if targets is None else targets, ahead) if horizon else {}
    x = _inputs(_parts("inputs", inputs, range(-look_back, 0)), future, static, ahead, y)
    for table in timeline.tables:
        for part in (*x.values(), *y.values()):
            for name in part.names:
                (table.numbers if isinstance(part.columns, list) else table.column)(name)
    origins = _origins(*timeline.runs(max_gap), look_back, horizon, stride)
    result = Windows(timeline, look_back, horizon, x, y, origins)
    if checks.flag("windows: skip_missing", skip_missing):
        for _, spoiled, _ in list(result._holes()):
            origins = np.where(spoiled, -1, origins)
        return replace(result, _origins=origins[origins >= 0])
    return result


def _columns(subject: str, given: Any) -> Any:
    if isinstance(given, str | numbers.Integral):
        return given
    names = list(checks.items(subject, given, "columns"))
    if not names or not all(isinstance(name, str | numbers.Integral) for name in names):
        raise checks.refuse(subject, "a column's name or position, or a list of them", given)
    return names


def _parts(option: str, given: Any, steps: range, static: bool = False) -> dict[Any, Part]:
    named = given if isinstance(given, Mapping) else {None: given}
    return {key: Part(_columns(f"windows: {option}", named[key]), steps, static) for key in named}


def _inputs(
    past: dict[Any, Part], future: Any, static: Any, ahead: range, targets: Mapping[Any, Part]
) -> dict[Any, Part]:
    for option, given in ("future", future), ("static", static):
        if given is not None and not isinstance(given, Mapping):
            raise checks.refuse(f"windows: {option}", "a dict of columns by input name", given)
    known = _parts("future", future or {}, ahead)
    leaks = {name for part in known.values() for name in part.names}
    if leaks := leaks & {name for part in targets.values() for name in part.names}:
        raise OptionError(
            f"windows: {leaks.pop()!r} is both a target and known in the future, which gives the "
            "answer away. Name the columns to forecast with targets=."
        )
    others = [*known.items(), *_parts("static", static or {}, range(-1, 0), True).items()]
    result = {"x": past[None]} if others and None in past else past
    for name, part in others:
        if result.setdefault(name, part) is not part:
            raise OptionError(f"windows: two inputs are named {name!r}. Rename one.")
    if not result:
        raise OptionError("windows: inputs names no column.")
    return result


def _origins(
    starts: Positions, stops: Positions, look_back: int, horizon: int, stride: int
) -> Positions:
    counts = np.maximum((stops - starts - look_back - horizon) // stride + 1, 0)
    if not counts.any():
        raise ShapeError(
            f"windows needs {look_back + horizon} rows in a row, but the longest stretch with no "
            f"gap has {(stops - starts).max()}. Shorten the window, or if the times are irregular, "
            "set max_gap=."
        )
    origins = np.repeat(starts + look_back - (np.cumsum(counts) - counts) * stride, counts)
    origins += np.arange(0, len(origins) * stride, stride)
    return origins
