"""Long frames of the library, and with the types, that a table came in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dflow._base.errors import ShapeError
from dflow._base.extras import optional
from dflow._data.pipelines.timeline import Timeline
from dflow._data.pipelines.windows import WindowIndex


def long_frame(
    index: WindowIndex, horizon: int, values: Sequence[tuple[Any, Any]], cutoffs: bool
) -> Any:
    """A row for each window and step. `values` are named `[windows, horizon]` arrays."""
    timeline = index.timeline
    library = timeline.tables[0].library or "pandas"
    frames, times = optional(library), _times(index, horizon)
    as_times = _polars_times if library == "polars" else _pandas_times
    name = "time" if timeline.time in (None, "index 0") else timeline.time
    columns = [*_keys(frames, index, horizon), (name, as_times(frames, timeline, times.ravel()))]
    if cutoffs:
        columns.append(("cutoff", as_times(frames, timeline, times[:, 0].repeat(horizon))))
    columns += [(name, array.ravel()) for name, array in values]
    names = [name for name, _ in columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ShapeError(f"forecast would have two columns named {twice[0]!r}. Rename the table's.")
    return frames.DataFrame(dict(columns), **{"nan_to_null": True} if library == "polars" else {})


def _times(index: WindowIndex, horizon: int) -> Any:
    timeline = index.timeline
    if index.horizon:
        return timeline.times(index.positions(range(horizon)))
    last, steps = index.times_at(-1)[:, None], np.arange(1, horizon + 1)
    if timeline.time is None:
        return last + steps
    if timeline.cadence is None:
        raise ShapeError("forecast cannot tell the future's times, since no series has two rows.")
    return timeline.cadence.shift(last, steps)


def _keys(frames: Any, index: WindowIndex, horizon: int) -> list[tuple[Any, Any]]:
    timeline, latest = index.timeline, index.origins - 1
    if not timeline.by:
        return [("series", timeline.keys(latest).repeat(horizon))] * (len(timeline.tables) > 1)
    columns = []
    for name in timeline.by:
        kinds = {table.original(name).dtype for table in timeline.tables}
        keys = timeline.read_nearest(name, latest)
        keys = frames.Series(keys.tolist() if keys.dtype == object else keys)
        if len(kinds) == 1:
            keys = (keys.cast if frames.__name__ == "polars" else keys.astype)(kinds.pop())
        rows = np.arange(len(latest)).repeat(horizon)
        columns.append(
            (name, keys.gather(rows) if frames.__name__ == "polars" else keys.array[rows])
        )
    return columns


def _kind_of_times(timeline: Timeline) -> Any:
    return None if timeline.time is None else timeline.tables[0].original(timeline.time).dtype


def _pandas_times(pandas: Any, timeline: Timeline, times: Any) -> Any:
    kind, column = _kind_of_times(timeline), pandas.Series(times)
    if timeline.clock.zone:
        column = column.dt.tz_localize("UTC").dt.tz_convert(timeline.clock.zone)
    if hasattr(kind, "freq"):
        return column.dt.to_period(kind.freq)
    if getattr(kind, "kind", "") == "m":
        column = pandas.to_timedelta(column, unit="s")
    return column.astype(kind) if getattr(kind, "kind", "O") in "Mm" else column


def _polars_times(polars: Any, timeline: Timeline, times: Any) -> Any:
    kind, column = _kind_of_times(timeline), polars.Series(times)
    if kind == polars.Duration:
        column = (column * 1e6).round().cast(polars.Int64).cast(polars.Duration("us"))
    elif timeline.clock.zone:
        column = column.dt.replace_time_zone("UTC")
    return column.cast(kind) if kind is not None and kind.is_temporal() else column
