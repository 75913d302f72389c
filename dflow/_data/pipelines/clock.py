"""Times: dates and date-times as datetime64, or plain numbers. Durations count as seconds."""

import datetime
import numbers
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array
from dflow._base.errors import ShapeError
from dflow._data.missing import are_missing
from dflow._data.pipelines import dates
from dflow._data.pipelines.table import Table

_SECOND = np.timedelta64(1, "s")
DAY = np.timedelta64(24, "h")


@dataclass(frozen=True)
class Clock:
    """How a table tells the time. Times that have a zone are held in UTC."""

    dated: bool = False
    zone: datetime.tzinfo | None = None
    whole: bool = True

    def moment(self, subject: str, given: Any) -> Any:
        """A time that compares with the table's. One with no zone is in the table's.

        A datetime64 is the exception: like those that windows give, it is in UTC.
        """
        if not self.dated:
            number = _number(subject, given, "a number", "For dates, name their column with time=.")
            if self.whole and number % 1:
                raise checks.refuse(subject, "a whole time or row, not a share", given)
            return number
        try:
            moment = dates.as_datetime(given)
        except ValueError:
            raise checks.refuse(subject, "a date, such as '2024-03-01 12:00'", given) from None
        if moment.tzinfo and not self.zone:
            raise checks.refuse(subject, "without a time zone, like the times", str(given))
        if self.zone and not isinstance(given, np.datetime64):
            moment = moment.replace(tzinfo=moment.tzinfo or self.zone)
            moment = moment.astimezone(datetime.timezone.utc).replace(tzinfo=None)
        return np.datetime64(moment)

    def to_wall(self, times: Any) -> Any:
        """What a clock on the wall shows at these times."""
        return self._moved(times, datetime.timezone.utc, self.zone)

    def from_wall(self, times: Any) -> Any:
        return self._moved(times, self.zone, datetime.timezone.utc)

    def _moved(self, times: Any, source: Any, target: Any) -> Any:
        if not self.zone:
            return times
        seconds, places = np.unique(np.asarray(times, "datetime64[s]"), return_inverse=True)
        shifts = [
            each.replace(tzinfo=source).astimezone(target).replace(tzinfo=None) - each
            for each in seconds.tolist()
        ]
        return times + np.array(shifts, "timedelta64[s]")[places].reshape(np.shape(times))

    def exceeds(self, earlier: Any, later: Any, span: Any) -> Any:
        """Where more than a span lies between times. A day is a day, even if it has 25 hours."""
        over = later - earlier > span
        if self.zone and span >= DAY:
            earlier, later = np.broadcast_arrays(earlier, later)
            close = over & (later - earlier < span + DAY // 2)
            over[close] = self.to_wall(later[close]) - self.to_wall(earlier[close]) > span
        return over

    def duration(self, subject: str, given: Any) -> Any:
        if self.dated and not isinstance(given, datetime.timedelta | np.timedelta64):
            raise checks.refuse(subject, "a timedelta, since the times are dates", given)
        span = np.timedelta64(given) if self.dated else _number(subject, given, "a number")
        if not span > span * 0:
            raise checks.refuse(subject, "above 0", str(given))
        return span


def _number(subject: str, given: Any, expected: str, fix: str = "") -> Any:
    if not isinstance(given, numbers.Real) or isinstance(given, np.timedelta64) or given != given:
        raise checks.refuse(subject, expected, given, fix)
    return given


def read_times(subject: str, table: Table, time: Any) -> tuple[Clock, NDArray[Any] | None]:
    """The times of a table's rows, or None if no column is named."""
    if time is None:
        return Clock(), None
    column, subject = table.original(time), f"{subject}: the times in {time!r}"
    zone = getattr(column.dtype, "tz", None) or getattr(column.dtype, "time_zone", None)
    if hasattr(column.dtype, "freq"):  # Periods count by their start.
        column = getattr(column, "dt", column).to_timestamp()
    times = as_array(subject, column, "datetime64[ns]" if zone else None)
    if times.ndim > 1:
        raise ShapeError(f"{subject} must be one for each row, got {column.dtype}.")
    if (missing := are_missing(times)).any():
        raise ShapeError(f"{subject} lack row {missing.argmax()}. Drop such rows first.")
    if times.dtype.kind in "iu":
        return Clock(), times.astype(np.int64, copy=False)
    if times.dtype.kind in "fm":
        return Clock(whole=False), times if times.dtype.kind == "f" else times / _SECOND
    if times.dtype.kind != "M":
        return _parsed(subject, times, table.library)
    zone = getattr(zone, "zone", None) or zone  # A zone of pytz's has one fixed offset.
    return Clock(True, ZoneInfo(zone) if isinstance(zone, str) else zone), times


def _parsed(subject: str, texts: NDArray[Any], library: str | None) -> tuple[Clock, NDArray[Any]]:
    """Dates as a CSV reader leaves them. If their offsets from UTC differ, their zone is UTC."""
    moments = dates.parse(subject, texts.tolist(), library)
    zones = {moment.tzinfo for moment in moments.values()}
    if None in zones and len(zones) > 1:
        raise ShapeError(f"{subject} have a zone in some rows only. Give all of them one.")
    clock = Clock(True, zones.pop() if len(zones) == 1 else datetime.timezone.utc)
    known = {text: clock.moment(subject, moment) for text, moment in moments.items()}
    return clock, np.array([known[text] for text in texts.tolist()], "datetime64[us]")
