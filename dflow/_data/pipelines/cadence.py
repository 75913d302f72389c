"""How a table's times advance, so that those of absent and future rows can be told."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dflow._data.pipelines.clock import DAY, Clock

_MONTH = np.timedelta64(2_629_746, "s")


def usual_step(steps: Any) -> Any:
    """The lower quartile, which is misled neither by many gaps nor by some extra rows."""
    return np.partition(steps, len(steps) // 4)[len(steps) // 4]


@dataclass(frozen=True)
class Cadence:
    """`step` is a number of months or weekdays, or else a span: for "wall", in local time."""

    clock: Clock
    unit: Literal["span", "wall", "weekday", "month", "month end"]
    step: Any

    @staticmethod
    def of(clock: Clock, earlier: Any, later: Any) -> Cadence:
        """From the times of neighbouring rows."""
        step = usual_step(later - earlier)
        if not clock.dated or step < DAY - DAY // 12:
            return Cadence(clock, "span", step)
        start, end = clock.to_wall(earlier), clock.to_wall(later)
        if ((end - start) % DAY).astype(bool).sum() > ((later - earlier) % DAY).astype(bool).sum():
            return Cadence(clock, "span", step)
        step = usual_step(end - start)
        if step >= 28 * DAY:
            months = round(step / _MONTH)
            if (_day_of_month(np.r_[start, end] + DAY) < DAY).all():
                return Cadence(clock, "month end", months)
            if (_day_of_month(start) == _day_of_month(end)).mean() > 0.75:
                return Cadence(clock, "month", months)
        # One weekend could be a gap like any other.
        days = np.unique(np.r_[start, end].astype("datetime64[D]"))
        if step == DAY and np.is_busday(days).all() and days[-1] - days[0] >= 11 * DAY:
            return Cadence(clock, "weekday", 1)
        return Cadence(clock, "wall", step)

    @property
    def span(self) -> Any:
        """About how long a step is."""
        return self.step * {"weekday": DAY, "month": _MONTH, "month end": _MONTH}.get(self.unit, 1)

    def count(self, earlier: Any, later: Any) -> Any:
        """The nearest number of steps between times, as floats."""
        if self.unit != "span":
            earlier, later = self.clock.to_wall(earlier), self.clock.to_wall(later)
        if self.unit == "weekday":
            return 1.0 * np.busday_count(*(t.astype("datetime64[D]") for t in (earlier, later)))
        return np.rint(
            (later - earlier) / (self.step * _MONTH if "month" in self.unit else self.step)
        )

    def shift(self, times: Any, counts: Any) -> Any:
        """The times so many steps later."""
        if self.unit == "span":
            return times + counts * self.step
        wall = self.clock.to_wall(times)
        day, month = wall.astype("datetime64[D]"), wall.astype("datetime64[M]")
        if self.unit == "wall":
            moved = wall + counts * self.step
        elif self.unit == "weekday":
            moved = np.busday_offset(day, counts) + (wall - day)
        else:
            first = (month + counts * self.step).astype("datetime64[D]")
            last = (month + counts * self.step + 1).astype("datetime64[D]") - 1
            same = last if self.unit == "month end" else np.minimum(first + (day - month), last)
            moved = same + (wall - day)
        return self.clock.from_wall(moved).astype(times.dtype)


def _day_of_month(times: Any) -> Any:
    """The time since the month began."""
    return times - times.astype("datetime64[M]").astype("datetime64[D]")
