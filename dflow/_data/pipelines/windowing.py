"""Cuts tables into windows."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._data.missing import are_missing
from dflow._data.pipelines.timeline import Positions, Timeline
from dflow._data.pipelines.windows import (
    Part,
    WindowIndex,
    Windows,
    as_list,
    read_columns,
)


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
    latest: bool = False,
    missing: bool = False,
    reconstruct: bool = False,
) -> Windows:
    """Every `look_back` steps with the `horizon` that follows, never across a series or a gap.

    The data is not copied. A list of columns gives `[windows, steps, width]` numbers, and a single
    column gives `[windows, steps]` as they are, which suits `tokens`.

    data: a pandas or Polars frame, an array `[time]` or `[time, width]`, or a list with one of
        those for each series. An array's columns go by position.
    horizon: 0 gives inputs alone.
    stride: the steps from one window to the next.
    inputs: the look-back's columns, or a dict of them by input name; by default, all.
    targets: the horizon's columns, or a dict of them by output name; by default, the inputs.
    future: by input name, columns over the horizon that are known in advance, such as a calendar.
    static: by input name, columns that have no steps, read at the end of the look-back.
    time: the column that orders the rows; by default, a pandas index of times, if there is one.
        False takes the rows as they come.
    by: the column or columns that tell series apart; by default, that index's other levels.
        False means one series.
    max_gap: the longest time between two rows of a window. By default, each must be within a
        factor of 1.5 of the table's usual step.
    skip_missing: leaves out the windows that lack an input. Otherwise reading one is an error.
    latest: gives only the window that ends at each series' last row, to forecast from.
        Any horizon must be rows that you have added, with missing targets.
    missing: keeps missing inputs, absent times and the start of a short series as NaN, for an input
        that has `missing=True`. Only `max_gap` then breaks a series.
    reconstruct: with a horizon of 0, makes the look-back the target too, for an autoencoder.

    >>> table = np.array([[0, 10], [1, 11], [2, 12], [5, 15], [6, 16], [7, 17]])
    >>> windows = d.windows(table, 2, 1, time=0)
    >>> windows.x.tolist(), windows.y.tolist()
    ([[[10.0], [11.0]], [[15.0], [16.0]]], [[[12.0]], [[17.0]]])
    """
    look_back = checks.count("windows: look_back", look_back)
    horizon = checks.count("windows: horizon", horizon, least=0)
    stride = checks.count("windows: stride", stride)
    if by is not None:
        by = [] if by is False else as_list(read_columns("windows: by", by))
    if checks.flag("windows: reconstruct", reconstruct) and horizon:
        raise OptionError(
            "windows: reconstruct takes its targets from the look-back. Pass a horizon of 0."
        )
    lead = look_back - 1 if checks.flag("windows: missing", missing) else None
    timeline = Timeline(data, time, by, max_gap, lead)
    inputs = timeline.columns if inputs is None else inputs
    if targets is None and (horizon or reconstruct) and isinstance(inputs, Mapping):
        raise OptionError("windows: with a dict of inputs, say which columns are the targets=.")
    if future and not horizon:
        raise OptionError("windows: future needs a horizon. Add rows for it, with missing targets.")
    behind, ahead = range(-look_back, 0), range(horizon)
    y = _parts("targets", inputs if targets is None else targets, behind if reconstruct else ahead)
    x = _inputs(_parts("inputs", inputs, behind), future, static, ahead, y)
    for table in timeline.tables:
        for part in (*x.values(), *y.values()):
            for name in part.names:
                (table.numbers if isinstance(part.columns, list) else table.column)(name)
    origins = _origins(timeline, look_back, horizon, stride, checks.flag("windows: latest", latest))
    y, skips = (
        y if horizon or reconstruct else {},
        checks.flag("windows: skip_missing", skip_missing),
    )
    index = WindowIndex(
        timeline, look_back, horizon, x, y, origins, stride, skips, not latest
    ).readable()
    if latest and horizon:
        _need_unknown_targets(index)
    if absent := timeline.absent(index.origins - 1):
        _warn(
            f"{len(absent)} series got no window: {checks.describe(absent)}. They are too short, "
            "have gaps or missing inputs, or keep another step than the rest."
        )
    elif (
        timeline.step
        and not (latest or missing)
        and 2 * stride * len(origins) < timeline.possible(look_back + horizon)
    ):
        _warn(
            f"Over half of the windows are lost to gaps, in {timeline.describe_series()}. If the "
            "times are irregular, or this is meant, set max_gap=."
        )
    return Windows(index)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)


def _need_unknown_targets(index: WindowIndex) -> None:
    for part in index.targets.values():
        values = index.timeline.read(part.columns, index.positions(part.steps))
        if len(known := np.argwhere(~are_missing(values))):
            place = index.timeline.describe(index.origins[known[0, 0]] + known[0, 1])
            raise OptionError(
                f"windows: with latest=True, the last {index.horizon} rows of each series would "
                f"be forecast, but their targets are known, as in {place}. Pass a horizon of 0, "
                "or add that many rows with missing targets."
            )


def _parts(option: str, given: Any, steps: range, static: bool = False) -> dict[Any, Part]:
    named = given if isinstance(given, Mapping) else {None: given}
    return {
        key: Part(read_columns(f"windows: {option}", named[key]), steps, static) for key in named
    }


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
    timeline: Timeline, look_back: int, horizon: int, stride: int, latest: bool
) -> Positions:
    size = look_back + horizon
    starts, stops = timeline.stretch_of(timeline.breaks)
    if timeline.lead:  # A short stretch starts early enough for one window.
        starts = np.clip(stops - size, timeline.breaks, starts)
    if latest:
        last = timeline.last_stretches()
        starts, stops = np.maximum(starts, stops - size)[last], stops[last]
    counts = np.maximum((stops - starts - size) // stride + 1, 0)
    if not counts.any():
        lead = timeline.lead or 0
        raise ShapeError(
            f"windows needs {size - lead} rows in a row, but the longest {'last ' * latest}stretch "
            f"with no gap has {(stops - starts).max() - lead}. Shorten the window, or if the "
            "times are irregular, set max_gap=."
        )
    origins = np.repeat(starts + look_back - (np.cumsum(counts) - counts) * stride, counts)
    origins += np.arange(0, len(origins) * stride, stride)
    return origins
