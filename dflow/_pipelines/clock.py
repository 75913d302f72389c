"""Times: dates and date-times as datetime64, or plain numbers."""

import datetime
import numbers
import warnings
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from dflow import _checks as checks
from dflow._data.missing import are_missing
from dflow._errors import ShapeError
from dflow._pipelines.table import Table


@dataclass(frozen=True)
class Clock:
    """How a table tells the time. Times that have a zone are held in UTC."""

    dated: bool = False
    zone: datetime.tzinfo | None = None
    whole: bool = True

    def moment(self, subject: str, given: Any) -> Any:
        """A time that compares with the table's. One with no zone is in the table's."""
        if not self.dated:
            number = _number(subject, given, "a number", "For dates, name their column with time=.")
            if self.whole and number % 1:
                raise checks.refuse(subject, "a whole time or row, not a share", given)
            return number
        try:
            moment = _datetime(given)
        except ValueError:
            raise checks.refuse(subject, "a date, such as '2024-03-01 12:00'", given) from None
        if moment.tzinfo and not self.zone:
            raise checks.refuse(subject, "without a time zone, like the times", str(given))
        if self.zone:
            moment = moment.replace(tzinfo=moment.tzinfo or self.zone)
            moment = moment.astimezone(datetime.timezone.utc).replace(tzinfo=None)
        return np.datetime64(moment)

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


def _datetime(given: Any) -> datetime.datetime:
    if isinstance(given, str) and len(given) > len("2024-03-01"):
        given = datetime.datetime.fromisoformat(given.replace("Z", "+00:00"))
    elif isinstance(given, str | np.datetime64 | datetime.date) and not hasattr(given, "hour"):
        given = np.array(given, "datetime64[us]").item()
    if not isinstance(given, datetime.datetime) or given != given:
        raise ValueError(given)
    return given


def read_times(subject: str, table: Table, time: Any) -> tuple[Clock, NDArray[Any] | None]:
    """The times of a table's rows, or None if it has none."""
    column = table.times if time is None else table.original(time)
    if column is None:
        return Clock(), None
    subject = f"{subject}: the index" if time is None else f"{subject}: column {time!r}"
    zone = getattr(column.dtype, "tz", None) or getattr(column.dtype, "time_zone", None)
    if hasattr(column.dtype, "freq"):  # Periods count by their start.
        column = getattr(column, "dt", column).to_timestamp()
    times = np.asarray(column, "datetime64[ns]" if zone else None)
    if (missing := are_missing(times)).any():
        raise ShapeError(f"{subject} has no time in row {missing.argmax()}. Drop such rows first.")
    if times.dtype.kind in "iu":
        return Clock(), times.astype(np.int64, copy=False)
    if times.dtype.kind == "f":
        return Clock(whole=False), times
    if times.dtype.kind != "M":
        times = _parsed(subject, times)
    return Clock(True, ZoneInfo(zone) if isinstance(zone, str) else zone), times


def _parsed(subject: str, texts: NDArray[Any]) -> NDArray[Any]:
    """Dates as a CSV reader leaves them. NumPy would drop a zone, and read 20240301 as a year."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            if all(str(text)[4:5] == "-" for text in texts):
                return texts.astype("datetime64[us]")
    except (ValueError, TypeError, Warning):
        pass
    raise ShapeError(
        f"{subject} expects times, numbers, or text like '2024-03-01 12:00' in every row, and "
        f"starts with {str(texts[0])!r}. Parse it first, with pandas.to_datetime or Polars' "
        "str.to_datetime."
    )
