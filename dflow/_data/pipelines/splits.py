"""Cuts in time, which keep the future out of training."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._data.pipelines.clock import Clock, read_times
from dflow._data.pipelines.table import Table
from dflow._data.pipelines.timeline import show
from dflow._data.pipelines.windows import WindowIndex, Windows, index_of


class Fold(NamedTuple):
    """One origin of a `backtest`: its `cutoff`, and the `train` and `test` windows.

    >>> cutoff, train, test = next(d.backtest(d.windows(np.arange(10), 3, 2), [6]))
    >>> len(train), test.times.tolist()
    (2, [[6, 7]])
    """

    cutoff: Any
    train: Windows
    test: Windows


@checks.public
def split(data: Any, *cutoffs: Any, time: Any = None, reach_back: bool = False) -> tuple[Any, ...]:
    """The parts before, between and after the cut-offs. A row at a cut-off goes to the later part.

    data: windows, of which those that cross a cut-off are dropped; or a frame or array
        `[time, ...]`, whose parts have its type.
    cutoffs: dates such as "2024-03-01", or numbers, like the times. Without times, row numbers.
    time: for a frame or array, as for `windows`.
    reach_back: lets a window's look-back, but never its horizon, start before its part does.

    >>> train, test = d.split(d.windows(np.arange(10), 2, 1), 6, reach_back=True)
    >>> train.y.ravel(), test.y.ravel()
    (array([2., 3., 4., 5.], dtype=float32), array([6., 7., 8., 9.], dtype=float32))
    """
    reach_back = checks.flag("split: reach_back", reach_back)
    if isinstance(data, Windows):
        if time is not None:
            raise OptionError("split: windows know their times. Pass time= to windows instead.")
        index = index_of(data)
        last = index.times_at(index.horizon - 1)
        first = index.times_at(min(0, index.horizon - 1) if reach_back else -index.look_back)
        return tuple(data[mask] for mask in _masks(index.timeline.clock, cutoffs, first, last))
    if reach_back:
        raise OptionError("split: reach_back belongs to windows. Make those first, then split.")
    table = Table("split", data)
    time = table.default_time() if time is None else None if time is False else time
    clock, times = read_times("split", table, time)
    times = np.arange(len(data)) if times is None else times
    rows = getattr(data, "iloc", np.asarray(data) if isinstance(data, list | tuple) else data)
    parts = map(np.flatnonzero, _masks(clock, cutoffs, times, times))
    # A slice keeps a view of the data.
    return tuple(rows[at[0] : at[-1] + 1] if np.ptp(at) < len(at) else rows[at] for at in parts)


def _masks(clock: Clock, cutoffs: tuple[Any, ...], first: Any, last: Any) -> list[Any]:
    """For each part, the items whose first and last times lie within it."""
    moments = [clock.moment("split: each cut-off", each) for each in cutoffs]
    if not moments or any(a >= b for a, b in itertools.pairwise(moments)):
        raise checks.refuse("split: the cut-offs", "one or more, in order of time", cutoffs)
    after = [np.True_, *(first >= moment for moment in moments)]
    before = [*(last < moment for moment in moments), np.True_]
    masks = [start & stop for start, stop in zip(after, before, strict=True)]
    for position, mask in enumerate(masks):
        if not mask.any():
            side = (
                f"before {cutoffs[position]}" if position < len(cutoffs) else f"from {cutoffs[-1]}"
            )
            extent = f"from {show(first.min())} to {show(last.max())}" if len(first) else "nowhere"
            raise ShapeError(
                f"split: the part {side} would be empty. The data runs {extent}. Move the cut-off."
            )
    return masks


@checks.public
def backtest(
    windows: Windows, cutoffs: Iterable[Any], *, span: Any = None, skip_gaps: bool = False
) -> Iterator[Fold]:
    """A lazy fold for each cut-off, with what a forecaster would have had at that moment.

    `train` has the windows that end before the cut-off. `test` has those whose horizon starts at
    it: one for each series with no gap there, whatever the stride. Only `test.y` and the
    `future` inputs hold anything later.

    cutoffs: as for `split`.
    span: trains on only this much time before each cut-off: a timedelta, or a number.
    skip_gaps: passes over a cut-off at which no horizon starts. Otherwise that is an error.

    >>> for fold in d.backtest(d.windows(np.arange(10), 3, 2), [6, 8]):
    ...     print(fold.train.y.max(), fold.test.x.ravel(), fold.test.y.ravel())
    5.0 [3. 4. 5.] [6. 7.]
    7.0 [5. 6. 7.] [8. 9.]
    """
    checks.instance("backtest: windows", windows, Windows, "Call windows(data, ...) first.")
    index = index_of(windows)
    if not index.horizon:
        raise OptionError("backtest needs windows that have a horizon.")
    clock, skip_gaps = index.timeline.clock, checks.flag("backtest: skip_gaps", skip_gaps)
    span = None if span is None else clock.duration("backtest: span", span)
    first, last = index.times_at(-index.look_back), index.times_at(index.horizon - 1)
    every = _at_every_step(index)
    latest, origin = every.times_at(-1), every.times_at(0)

    def trains(moment: Any) -> Any:
        return (last < moment) & (span is None or ~clock.exceeds(first, moment, span))

    def tests(moment: Any) -> Any:
        return (latest < moment) & (origin >= moment)

    # All are checked now, before the earlier folds have cost any training.
    usable = []
    for cutoff in checks.items("backtest: cutoffs", cutoffs, "times"):
        moment = clock.moment("backtest: each cut-off", cutoff)
        if not trains(moment).any():
            raise ShapeError(
                f"backtest: no window ends before {cutoff}, to train on. Start later or widen span."
            )
        if tests(moment).any():
            usable.append((cutoff, moment))
        elif not skip_gaps:
            raise ShapeError(
                f"backtest: no window's horizon starts at {cutoff}. A gap or the end of the data "
                "is in the way. Move that cut-off, or pass skip_gaps=True."
            )
    if not usable:
        raise ShapeError("backtest: no window's horizon starts at any of the cut-offs.")
    return (Fold(cutoff, windows[trains(at)], Windows(every)[tests(at)]) for cutoff, at in usable)


def _at_every_step(index: WindowIndex) -> WindowIndex:
    """With the windows that the stride passed over, and those that reach before a series' start."""
    timeline = index.timeline
    if index.stride == 1 and not timeline.lead:
        return index
    origins = np.arange(1, timeline.size)
    starts, stops = timeline.stretch_of(origins)
    fits = (origins - index.look_back >= starts - (timeline.lead or 0)) & (
        origins + index.horizon <= stops
    )
    origins = origins[fits]
    if not index.complete:  # A choice of windows keeps to its own rows.
        counts = np.r_[0, np.cumsum(np.bincount(index.covered(), minlength=timeline.size))]
        inside = counts[origins + index.horizon] - counts[origins - index.look_back]
        origins = origins[inside == index.look_back + index.horizon]
    return replace(index, origins=origins, weights=None).readable()
